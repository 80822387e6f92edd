#include "io/safetensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "io/atomic_file.hpp"
#include "io/input_file.hpp"
#include "io/json.hpp"
#include "io/text.hpp"

namespace gpucheck::nn::detail {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr size_t kMostHeaderBytes = size_t{16} << 20;
constexpr const char* kMetadataKey = "__metadata__";
constexpr std::array<std::string_view, 4> kTypeNames{"F32", "F64", "I32", "I64"};  // in the order of ElementType

struct Entry {
  std::string name;
  ElementType type;
  Shape shape;
  size_t begin, end;
};

std::vector<size_t> sizes_in(const json& list) {
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), std::mem_fn(&json::is_number_unsigned))) {
    throw Error("a shape or an offset is not a list of sizes");
  }
  return list;
}

Entry parse_entry(const std::string& name, const json& fields) {
  const std::string type_name = fields.at("dtype");
  const auto* const type = std::ranges::find(kTypeNames, type_name);
  if (type == kTypeNames.end()) {
    throw file_error("{} is {}; convert it to F32", in_quotes(name), in_quotes(type_name));
  }
  const std::vector<size_t> offsets = sizes_in(fields.at("data_offsets"));
  if (offsets.size() != 2) throw file_error("{} does not have two offsets", in_quotes(name));
  Entry entry{name, static_cast<ElementType>(type - kTypeNames.begin()), sizes_in(fields.at("shape")), offsets[0],
              offsets[1]};
  if (entry.end >= entry.begin && entry.end - entry.begin == element_count(entry.shape) * element_bytes(entry.type)) {
    return entry;
  }
  throw file_error("the offsets of {} do not fit its shape {}", in_quotes(name), to_string(entry.shape));
}

// In the order of their bytes.
std::vector<Entry> parse_header(const std::string& text, Metadata& metadata, const std::string& path) {
  std::vector<Entry> entries;
  try {
    const json header = parse_shallow_json(text);
    if (!header.is_object()) throw Error("it is not a JSON object");
    for (const auto& [name, fields] : header.items()) {
      if (name == kMetadataKey) {
        metadata = fields.get<Metadata>();
      } else {
        entries.push_back(parse_entry(name, fields));
      }
    }
  } catch (const json::exception& error) {
    throw file_error("{}: its header is damaged: {}.", path, in_quotes(error.what(), 200));
  } catch (const Error& error) {
    throw file_error("{}: its header cannot be used: {}.", path, error.what());
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  return entries;
}

}  // namespace

TensorFile read_safetensors(const std::string& path) {
  InputFile file(path);
  const auto read_exactly = [&](size_t count, const std::string& part) {
    std::string bytes = file.read(count);
    if (bytes.size() == count) return bytes;
    throw file_error("{}: it is truncated: {} needs {} bytes, but only {} are there.", path, part, count, bytes.size());
  };
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, read_exactly(sizeof header_bytes, "the header's length").data(), sizeof header_bytes);
  if (header_bytes > kMostHeaderBytes) {
    throw file_error("{}: this is not a safetensors file, or its header is past the limit of {} MiB.", path,
                     kMostHeaderBytes >> 20);
  }
  TensorFile contents;
  size_t position = 0;
  for (const Entry& entry : parse_header(read_exactly(header_bytes, "the header"), contents.metadata, path)) {
    if (entry.begin != position) {
      throw file_error("{}: {} overlaps another tensor, or leaves a gap.", path, in_quotes(entry.name));
    }
    const std::string bytes = read_exactly(entry.end - entry.begin, in_quotes(entry.name));
    contents.tensors[entry.name] = Tensor::on_host(entry.shape, entry.type, std::as_bytes(std::span(bytes)));
    position = entry.end;
  }
  if (!file.read(1).empty()) throw file_error("{}: it goes on after its last tensor.", path);
  return contents;
}

void write_safetensors(const std::string& path, const std::map<std::string, const Tensor*>& tensors,
                       const Metadata& metadata) {
  for (const auto& [key, value] : metadata) {
    if (!is_utf8(key) || !is_utf8(value)) {
      throw file_error("{}: cannot be saved: the metadata {} is not UTF-8.", path, in_quotes(key));
    }
  }
  // The widest types go first, so that every tensor is aligned for readers that map the file.
  std::vector<std::pair<std::string, const Tensor*>> ordered(tensors.begin(), tensors.end());
  std::stable_partition(ordered.begin(), ordered.end(),
                        [](const auto& entry) { return element_bytes(entry.second->type()) == 8; });

  json header{{kMetadataKey, metadata}};
  size_t position = 0;
  for (const auto& [name, tensor] : ordered) {
    const size_t end = position + tensor->size() * element_bytes(tensor->type());
    header[name] = {{"dtype", kTypeNames.at(static_cast<size_t>(tensor->type()))},
                    {"shape", tensor->shape()},
                    {"data_offsets", {position, end}}};
    position = end;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t header_bytes = text.size();
  if (header_bytes > kMostHeaderBytes) {
    throw file_error("{}: cannot be saved: the metadata is past the limit of {} MiB.", path, kMostHeaderBytes >> 20);
  }

  AtomicFile file(path);
  file.write(std::as_bytes(std::span(&header_bytes, 1)));
  file.write(std::as_bytes(std::span(text)));
  for (const auto& [name, tensor] : ordered) {
    std::vector<std::byte> bytes(tensor->size() * element_bytes(tensor->type()));
    tensor->read(bytes);
    file.write(bytes);
  }
  file.commit();
}

}  // namespace gpucheck::nn::detail
