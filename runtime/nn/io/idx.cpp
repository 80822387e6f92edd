#include "gpucheck/nn/idx.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/shapes.hpp"
#include "io/input_file.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace {

constexpr size_t kMostElements = size_t{1} << 31;

template <class T>
T big_endian(const char* bytes) {
  std::array<char, sizeof(T)> ordered{};
  std::reverse_copy(bytes, bytes + sizeof(T), ordered.begin());
  return std::bit_cast<T>(ordered);
}

struct Format {
  char code;
  size_t bytes;
  double (*decode)(const char*);
};

template <class T>
constexpr Format format_of(char code) {
  return {code, sizeof(T), [](const char* bytes) { return static_cast<double>(big_endian<T>(bytes)); }};
}

constexpr char kUnsignedBytes = 0x08;
constexpr std::array kFormats{format_of<uint8_t>(kUnsignedBytes), format_of<int8_t>(0x09), format_of<int16_t>(0x0B),
                              format_of<int32_t>(0x0C),           format_of<float>(0x0D),  format_of<double>(0x0E)};

struct IdxArray {
  Format format;
  Shape shape;
  std::string bytes;

  double operator[](size_t index) const { return format.decode(bytes.data() + index * format.bytes); }
};

IdxArray read_array(const std::string& path) {
  detail::InputFile file(path);
  const auto read_exactly = [&](size_t count, const std::string& part) {
    std::string bytes = file.read(count);
    if (bytes.size() == count) return bytes;
    throw detail::file_error("{}: it is truncated: {} needs {} bytes, but only {} are there. Fetch the file again.",
                             path, part, count, bytes.size());
  };

  const std::string magic = read_exactly(4, "the header");
  const auto* const format = std::ranges::find(kFormats, magic[2], &Format::code);
  if (magic[0] != 0 || magic[1] != 0 || format == kFormats.end() || magic[3] <= 0) {
    throw detail::file_error("{}: this is not an IDX file: it begins with {:08x}, not 0000, a type and a rank.", path,
                             big_endian<uint32_t>(magic.data()));
  }
  const std::string sides = read_exactly(4 * static_cast<size_t>(magic[3]), "the shape");
  Shape shape;
  size_t elements = 1;
  for (size_t at = 0; at < sides.size(); at += 4) {
    shape.push_back(big_endian<uint32_t>(sides.data() + at));
    elements *= shape.back();
    if (elements > kMostElements) {
      throw detail::file_error("{}: its header claims more than the limit of {} elements.", path, kMostElements);
    }
  }
  if (elements == 0) throw detail::file_error("{}: it is empty: its shape is {}.", path, to_string(shape));
  IdxArray array{*format, shape, read_exactly(elements * format->bytes, "the data of " + to_string(shape))};
  if (file.read(1).empty()) return array;
  throw detail::file_error("{}: it goes on after the {} that its header promises.", path, to_string(shape));
}

std::vector<int32_t> labels_in(const IdxArray& array, const std::string& path) {
  std::vector<int32_t> labels(array.shape[0]);
  for (size_t i = 0; i < labels.size(); ++i) {
    const double label = array[i];
    if (!(label >= 0 && label <= INT32_MAX && label == std::floor(label))) {
      throw detail::file_error("{}: sample {} (from 0) has the label {}, which is no class number.", path, i, label);
    }
    labels[i] = static_cast<int32_t>(label);
  }
  return labels;
}

}  // namespace

Dataset read_idx(const std::string& images_path, const std::string& labels_path, const Shape& sample) {
  const IdxArray labels = read_array(labels_path);
  if (element_count(labels.shape) != labels.shape[0]) {
    throw detail::file_error("{}: labels were expected, but it holds {}. Are the two files swapped?", labels_path,
                             to_string(labels.shape));
  }
  const IdxArray images = read_array(images_path);
  if (element_count(detail::sample_of(images.shape)) != element_count(sample)) {
    throw detail::file_error("{}: images of {} were expected, but it holds {}.", images_path, to_string(sample),
                             to_string(images.shape));
  }
  const size_t count = images.shape[0];
  if (labels.shape[0] != count) {
    throw detail::file_error("{} has {} images, but {} has {} labels. Are they of the same set?", images_path, count,
                             labels_path, labels.shape[0]);
  }
  std::vector<float> pixels(element_count(images.shape));
  const double scale = images.format.code == kUnsignedBytes ? 1.0 / 255 : 1;
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<float>(images[i] * scale);
  return {Tensor::on_host(detail::batch_of(count, sample), pixels),
          Tensor::on_host({count}, labels_in(labels, labels_path)), "the data set of " + escape_controls(labels_path)};
}

}  // namespace gpucheck::nn
