#include "report/journal_record.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace gpucheck::report {
namespace {

using Json = nlohmann::ordered_json;

template <typename Value>
std::optional<Value> optional_field(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return std::nullopt;
  return found->get<Value>();
}

template <typename Value>
Value field(const Json& object, const char* key) {
  return optional_field<Value>(object, key).value_or(Value{});
}

Stack read_stack(const Json& record, std::string_view key) {
  Stack stack;
  const auto frames = record.find(std::string(key));
  if (frames == record.end()) return stack;
  for (const Json& frame : *frames) {
    stack.push_back({.function = field<std::string>(frame, "function"),
                     .file = field<std::string>(frame, "file"),
                     .line = field<uint32_t>(frame, "line"),
                     .module = field<std::string>(frame, "module"),
                     .offset = field<uint64_t>(frame, "offset")});
  }
  return stack;
}

BufferInfo read_buffer(const Json& json) {
  BufferInfo buffer{.name = field<std::string>(json, "name"),
                    .address = field<uint64_t>(json, "address"),
                    .bytes = field<uint64_t>(json, "bytes"),
                    .space = field<std::string>(json, "space"),
                    .device = field<std::string>(json, "device")};
  const auto first = optional_field<int64_t>(json, "first");
  const auto end = optional_field<int64_t>(json, "end");
  if (first && end && *first < *end) buffer.at_fault = {*first, *end};
  return buffer;
}

void read_kernel(const Json& json, FindingRecord& record) {
  const auto symbol = json.at("name").get<std::string>();
  record.finding.kernel = {.name = symbol,
                           .symbol = symbol,
                           .block = optional_field<Index3>(json, "block"),
                           .thread = optional_field<Index3>(json, "thread")};
  if (const auto offset = optional_field<uint64_t>(json, "offset")) {
    record.location = {.cubin = field<std::string>(json, "cubin"),
                       .function = optional_field<std::string>(json, "function").value_or(symbol),
                       .offset = *offset};
  }
}

FindingRecord read_finding(const Json& json) {
  FindingRecord record{.id = json.at("id").get<uint64_t>(), .held = field<bool>(json, "held")};
  if (record.id >= kMaxFindings) throw std::runtime_error("the id " + std::to_string(record.id) + " is too large");

  const auto check_name = json.at("check").get<std::string>();
  const auto check = check_named(check_name);
  if (!check) throw std::runtime_error("unknown check '" + check_name + "'");
  const auto severity_name = json.at("severity").get<std::string>();
  const auto severity = std::ranges::find(kSeverityNames, severity_name);
  if (severity == kSeverityNames.end()) throw std::runtime_error("unknown severity '" + severity_name + "'");

  Finding& finding = record.finding;
  finding.check = *check;
  finding.severity = static_cast<Severity>(severity - kSeverityNames.begin());
  finding.message = json.at("message").get<std::string>();
  finding.notes = field<std::vector<std::string>>(json, "notes");
  finding.fix = field<std::string>(json, "fix");
  finding.seconds = field<double>(json, "seconds");
  finding.launch = field<uint64_t>(json, "launch");
  finding.stack = read_stack(json, "stack");
  for (const RelatedInfo& row : kRelatedStacks) finding[row.related] = read_stack(json, row.key);
  if (json.contains("kernel")) read_kernel(json["kernel"], record);
  if (json.contains("buffer")) finding.buffer = read_buffer(json["buffer"]);
  return record;
}

Record read_record(const Json& json) {
  const auto type = json.at("type").get<std::string>();
  if (type == "finding") return read_finding(json);
  if (type == "process") return Process{json.at("pid").get<int>(), field<std::string>(json, "program")};
  if (type == "device") return DeviceRecord{json.at("name").get<std::string>()};
  if (type == "tracer") return TracerState{json.at("active").get<bool>(), field<std::string>(json, "reason")};
  if (type == "note") return NoteRecord{json.at("text").get<std::string>()};
  if (type == "release") return ReleaseRecord{json.at("id").get<uint64_t>()};
  if (type == "withdraw") return WithdrawRecord{json.at("id").get<uint64_t>()};
  if (type == "exit") return ExitRecord{field<int>(json, "status")};
  return DamagedRecord{"unknown record '" + type + "'"};
}

bool limit_depth(int depth, Json::parse_event_t, Json&) {
  if (depth > kMaxRecordDepth) throw std::runtime_error("nested deeper than " + std::to_string(kMaxRecordDepth));
  return true;
}

}  // namespace

Record parse_record(std::string_view line) {
  if (line.size() > kMaxRecordBytes) return DamagedRecord{"longer than " + std::to_string(kMaxRecordBytes) + " bytes"};
  try {
    return read_record(Json::parse(line, limit_depth));
  } catch (const Json::parse_error& error) {
    return DamagedRecord{"not JSON at byte " + std::to_string(error.byte)};
  } catch (const std::exception& error) {
    return DamagedRecord{error.what()};
  }
}

}  // namespace gpucheck::report
