#include "report/json_report.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace gpucheck::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr std::array<const char*, 4> kRunStateNames = {"running", "exited", "killed", "vanished"};

void set_if_known(Json& object, const char* key, const std::string& text) {
  if (!text.empty()) object[key] = text;
}

// Addresses are text, because many JSON readers round integers above 2^53.
std::string hexadecimal(uint64_t value) { return fmt::format("{:#x}", value); }

Json stack_json(const Stack& stack) {
  Json frames = Json::array();
  for (const Frame& frame : stack) {
    Json json = Json::object();
    set_if_known(json, "function", frame.function);
    set_if_known(json, "file", frame.file);
    if (frame.line) json["line"] = frame.line;
    set_if_known(json, "module", frame.module);
    if (!frame.module.empty() || frame.offset) json["offset"] = hexadecimal(frame.offset);
    if (frame.inlined) json["inlined"] = true;
    if (frame.device) json["device"] = true;
    frames.push_back(std::move(json));
  }
  return frames;
}

Json kernel_json(const Kernel& kernel) {
  Json json;
  json["name"] = kernel.name;
  json["symbol"] = kernel.symbol;
  if (kernel.block) json["block"] = *kernel.block;
  if (kernel.thread) json["thread"] = *kernel.thread;
  return json;
}

Json buffer_json(const BufferInfo& buffer) {
  Json json;
  set_if_known(json, "name", buffer.name);
  json["address"] = hexadecimal(buffer.address);
  json["bytes"] = buffer.bytes;
  set_if_known(json, "space", buffer.space);
  set_if_known(json, "device", buffer.device);
  if (buffer.at_fault) {
    json["first"] = buffer.at_fault->first;
    json["end"] = buffer.at_fault->end;
  }
  return json;
}

Json finding_json(const Finding& finding) {
  Json json;
  json["check"] = std::string(info(finding.check).name);
  json["severity"] = std::string(name_of(finding.severity));
  json["message"] = finding.message;
  json["count"] = finding.count;
  json["notes"] = finding.notes;
  set_if_known(json, "fix", finding.fix);
  json["seconds"] = finding.seconds;
  json["launch"] = finding.launch;
  json["processes"] = Json::array();
  for (const Process& process : finding.processes) {
    json["processes"].push_back({{"pid", process.pid}, {"program", process.program}});
  }
  if (finding.kernel) json["kernel"] = kernel_json(*finding.kernel);
  if (finding.buffer) json["buffer"] = buffer_json(*finding.buffer);
  json["stack"] = stack_json(finding.stack);
  for (const RelatedInfo& row : kRelatedStacks) {
    if (!finding[row.related].empty()) json[std::string(row.key)] = stack_json(finding[row.related]);
  }
  return json;
}

Json coverage_json(const Coverage& coverage) {
  Json json;
  json["engine_loaded"] = coverage.engine_loaded;
  json["processes"] = coverage.processes;
  json["devices"] = coverage.devices;
  json["tracer"]["state"] = !coverage.tracer ? "unused" : coverage.tracer->active ? "active" : "inactive";
  if (coverage.tracer) set_if_known(json["tracer"], "reason", coverage.tracer->reason);
  json["notes"] = coverage.notes;
  for (const CounterInfo& row : kCounters) json[std::string(row.key)] = coverage[row.counter];
  return json;
}

Json run_json(const Run& run) {
  Json json;
  json["command"] = run.command;
  json["host"] = run.host;
  json["started"] = run.started;
  json["seconds"] = std::round(run.seconds * 1000) / 1000;
  json["state"] = kRunStateNames.at(static_cast<size_t>(run.outcome.state));
  if (run.outcome.state == RunState::exited) json["exit_status"] = run.outcome.code;
  if (run.outcome.state == RunState::killed) json["signal"] = run.outcome.code;
  for (const OptionInfo& row : option_table()) json["options"][std::string(row.name)] = row.get(run.options);
  return json;
}

}  // namespace

std::string to_json(const Report& report) {
  Json json;
  json["version"] = kFormatVersion;
  json["tool"] = {{"name", "gpucheck"}, {"version", GPUCHECK_VERSION}};
  json["run"] = run_json(report.run);
  json["findings"] = Json::array();
  for (const Finding& finding : report.findings) json["findings"].push_back(finding_json(finding));
  json["coverage"] = coverage_json(report.coverage);
  // A path need not be UTF-8, but JSON must.
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace gpucheck::report
