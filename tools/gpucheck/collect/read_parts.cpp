#include "collect/read_parts.hpp"

#include <algorithm>

namespace gpucheck::report {
namespace {

std::vector<uint64_t> read_numbers(JsonValue json) {
  std::vector<uint64_t> numbers;
  for (const JsonValue item : json.items()) numbers.push_back(item.whole());
  return numbers;
}

std::optional<Index3> read_index(JsonValue json) {
  if (!json) return std::nullopt;
  const std::vector<uint64_t> numbers = read_numbers(json);
  if (numbers.size() != 3) json.reject("expected [x, y, z]");
  return Index3{numbers[0], numbers[1], numbers[2]};
}

Kernel read_kernel(JsonValue json) {
  const std::string name = json.required("name").text();
  return {.name = name,
          .symbol = json["symbol"] ? json["symbol"].text() : name,
          .block = read_index(json["block"]),
          .thread = read_index(json["thread"])};
}

UnwrittenBytes read_unwritten(JsonValue buffer) {
  UnwrittenBytes unwritten{.bytes = buffer["unwritten_bytes"].whole(), .runs_end = buffer["runs_end"].integer()};
  for (const JsonValue run : buffer["unwritten_runs"].items()) {
    const std::vector<JsonValue> ends = run.items();
    if (ends.size() != 2) run.reject("expected [first, end]");
    unwritten.runs.push_back({ends[0].integer(), ends[1].integer()});
  }
  return unwritten;
}

BufferInfo read_buffer(JsonValue json) {
  BufferInfo buffer{.name = json["name"].text(),
                    .address = json["address"].address(),
                    .bytes = json["bytes"].whole(),
                    .space = json["space"].text(),
                    .device = json["device"].text()};
  const FaultyBytes at_fault{json["first"].integer(), json["end"].integer()};
  if (json["first"] && json["end"] && at_fault.first < at_fault.end) buffer.at_fault = at_fault;
  if (json["unwritten_bytes"]) buffer.unwritten = read_unwritten(json);
  return buffer;
}

Check read_check(JsonValue json) {
  const std::optional<Check> check = check_named(json.text());
  if (!check) json.reject("unknown check '" + json.text() + "'");
  return *check;
}

Severity read_severity(JsonValue json) {
  const auto found = std::ranges::find(kSeverityNames, json.text());
  if (found == kSeverityNames.end()) json.reject("unknown severity '" + json.text() + "'");
  return static_cast<Severity>(found - kSeverityNames.begin());
}

}  // namespace

Frame read_frame(JsonValue json) {
  return {.function = json["function"].text(),
          .file = json["file"].text(),
          .line = static_cast<uint32_t>(std::clamp<int64_t>(json["line"].integer(), 0, INT32_MAX)),
          .module = json["module"].text(),
          .offset = json["offset"].address(),
          .inlined = json["inlined"].flag(),
          .device = json["device"].flag(),
          .source = json["source"].text()};
}

Stack read_stack(JsonValue json) {
  Stack stack;
  for (const JsonValue frame : json.items()) stack.push_back(read_frame(frame));
  return stack;
}

Process read_process(JsonValue json) {
  Process process{json.required("pid").small_integer(), json["program"].text(), json["host"].text()};
  if (json["rank"]) process.rank = json["rank"].small_integer();
  return process;
}

Work read_work(JsonValue json) { return {json["calls"].whole(), json["bytes"].whole(), json["seconds"].amount()}; }

History read_history(JsonValue json) {
  return {.process = json["process"] ? read_process(json["process"]) : Process{},
          .step_seconds = json["step_seconds"].amount(),
          .memory = read_numbers(json["memory"]),
          .uploaded = read_numbers(json["uploaded"]),
          .downloaded = read_numbers(json["downloaded"])};
}

Finding read_finding(JsonValue json) {
  Finding finding{.check = read_check(json.required("check")),
                  .severity = read_severity(json.required("severity")),
                  .message = json.required("message").text(),
                  .notes = json["notes"].texts(),
                  .fix = json["fix"].text(),
                  .count = std::max<uint64_t>(1, json["count"].whole()),
                  .seconds = json["seconds"].amount(),
                  .launch = json["launch"].whole(),
                  .stack = read_stack(json["stack"]),
                  .ranges = json["ranges"].texts(),
                  .in_baseline = json["in_baseline"].flag()};
  for (const JsonValue process : json["processes"].items()) finding.processes.push_back(read_process(process));
  for (const RelatedInfo& row : kRelatedStacks) finding[row.related] = read_stack(json[row.key]);
  for (const JsonValue site : json["sites"].items()) {
    finding.sites.push_back({site["text"].text(), read_stack(site["stack"])});
  }
  if (const JsonValue kernel = json["kernel"]) finding.kernel = read_kernel(kernel);
  if (const JsonValue buffer = json["buffer"]) finding.buffer = read_buffer(buffer);
  if (const JsonValue cost = json["cost"]) finding.cost = {read_work(cost), cost["share"].amount()};
  return finding;
}

}  // namespace gpucheck::report
