#include "collect/journal_record.hpp"

#include <algorithm>
#include <charconv>

#include "protocol/options.hpp"

namespace gpucheck::report {
namespace {

std::optional<DeviceLocation> location_in(JsonValue kernel, const std::string& name) {
  if (!kernel[records::kCodeOffset.key]) return std::nullopt;
  const auto [cubin, function, offset] = read_fields(kernel, records::kCode);
  const auto [raced_function, raced_offset, raced_as] = read_fields(kernel, records::kRacedCode);
  DeviceLocation location{cubin, function.value_or(name), offset.value_or(0), raced_function, raced_offset};
  const auto& keys = records::kRelatedKeys;
  if (const auto* key = std::ranges::find(keys, raced_as); key != keys.end())
    location.raced_as = static_cast<records::Related>(key - keys.begin());
  return location;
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

}  // namespace

FindingRecord read_finding_record(uint64_t id, bool held, JsonValue body) {
  if (id >= kMaxFindings) body.reject("the id " + std::to_string(id) + " is too large");
  FindingRecord record{.id = id, .held = held, .finding = read_finding(body)};
  record.finding.cost.reset();  // Only a usage record keeps a cost up to date.
  const auto [sites, kernel, buffer] = read_fields(body, records::kDetails);
  if (record.finding.kernel) record.location = location_in(kernel, record.finding.kernel->name);
  return record;
}

ProcessRecord read_process_record(JsonValue program, uint64_t start_ns, JsonValue environment) {
  ProcessRecord record{read_process(program), start_ns};
  for (const std::string& name : environment.keys()) record.environment[name] = environment[name].text();
  record.process.rank = rank_in(environment);
  return record;
}

UsageRecord read_usage_record(double seconds, JsonValue history, JsonValue groups, JsonValue advice) {
  UsageRecord usage{.seconds = seconds, .history = read_history(history)};
  for (const JsonValue line : std::get<1>(read_fields(history, records::kUse)).items())
    usage.plotted_lines.push_back(read_fields(line, records::kPlottedLine));
  for (const ActivityInfo& row : kActivities) {
    const JsonValue group = groups[row.key];
    auto& [work, sites] = usage.groups.at(static_cast<size_t>(row.activity));
    work = read_work(group);
    for (const JsonValue site : read_field(group, records::kCallSites).items()) {
      sites.push_back({read_field(site, records::kStack), read_work(site)});
    }
  }
  for (const JsonValue item : advice.items()) {
    item.required(records::kCost.key);
    usage.advice.push_back(read_finding(item));
  }
  return usage;
}

std::optional<std::string> JournalLine::read(std::string_view text, const std::function<void(JournalLine&)>& take) {
  if (text.size() > kMaxRecordBytes) return "longer than " + std::to_string(kMaxRecordBytes) + " bytes";
  try {
    read_json(text, kMaxRecordDepth, [&](JsonValue json) {
      JournalLine line(json);
      take(line);
      if (!line.is_known_) json.reject("unknown record '" + line.type_ + "'");
    });
  } catch (const BadJson& error) {
    return error.what();
  }
  return std::nullopt;
}

}  // namespace gpucheck::report
