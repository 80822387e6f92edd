#include "collect/journal_record.hpp"

#include <charconv>

#include "collect/read_parts.hpp"
#include "protocol/options.hpp"

namespace gpucheck::report {
namespace {

FindingRecord read_finding_record(JsonValue json) {
  const uint64_t id = json.required("id").whole();
  if (id >= kMaxFindings) json.reject("the id " + std::to_string(id) + " is too large");
  FindingRecord record{.id = id, .held = json["held"].flag(), .finding = read_finding(json)};
  record.finding.cost.reset();  // Only a usage record keeps a cost up to date.
  if (const JsonValue kernel = json["kernel"]; kernel["offset"]) {
    record.location = {.cubin = kernel["cubin"].text(),
                       .function = kernel[kernel["function"] ? "function" : "name"].text(),
                       .offset = kernel["offset"].whole()};
  }
  return record;
}

std::optional<int> rank_in(JsonValue environment) {
  for (const char* variable : kRankVariables) {
    const std::string text = environment[variable].text();
    int rank = 0;
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), rank);
    if (error == std::errc{} && *stop == '\0' && rank >= 0) return rank;
  }
  return std::nullopt;
}

ProcessRecord read_process_record(JsonValue json) {
  ProcessRecord record{read_process(json), json["start_ns"].whole()};
  const JsonValue environment = json["environment"];
  for (const std::string& name : environment.keys()) record.environment[name] = environment[name].text();
  record.process.rank = rank_in(environment);
  return record;
}

UsageRecord read_usage(JsonValue json) {
  UsageRecord usage{.seconds = json["seconds"].amount(), .history = read_history(json["history"])};
  for (const ActivityInfo& row : kActivities) {
    const JsonValue group = json["groups"][row.key];
    auto& [work, sites] = usage.groups.at(static_cast<size_t>(row.activity));
    work = read_work(group);
    for (const JsonValue site : group["sites"].items()) sites.push_back({read_stack(site["stack"]), read_work(site)});
  }
  for (const JsonValue advice : json["advice"].items()) {
    advice.required("cost");
    usage.advice.push_back(read_finding(advice));
  }
  return usage;
}

Record read_record(JsonValue json) {
  const std::string type = json.required("type").text();
  if (type == "finding") return read_finding_record(json);
  if (type == "process") return read_process_record(json);
  if (type == "usage") return read_usage(json);
  if (type == "label") return LabelRecord{json.required("id").whole(), json["text"].text(), read_stack(json["stack"])};
  if (type == "allocation_site") return AllocationSiteRecord{read_stack(json["stack"])};
  if (type == "device") return DeviceRecord{json.required("name").text()};
  if (type == "tracer") return TracerState{json.required("active").flag(), json["reason"].text()};
  if (type == "note") return NoteRecord{json.required("text").text(), !json["gap"] || json["gap"].flag()};
  if (type == "release") return ReleaseRecord{json.required("id").whole()};
  if (type == "withdraw") return WithdrawRecord{json.required("id").whole()};
  if (type == "exit") return ExitRecord{json["status"].small_integer()};
  return DamagedRecord{"unknown record '" + type + "'"};
}

}  // namespace

Record parse_record(std::string_view line) {
  if (line.size() > kMaxRecordBytes) return DamagedRecord{"longer than " + std::to_string(kMaxRecordBytes) + " bytes"};
  Record record;
  try {
    read_json(line, kMaxRecordDepth, [&](JsonValue json) { record = read_record(json); });
  } catch (const BadJson& error) {
    record = DamagedRecord{error.what()};
  }
  return record;
}

}  // namespace gpucheck::report
