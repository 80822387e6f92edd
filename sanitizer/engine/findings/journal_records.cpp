#include "engine/findings/journal_records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace gpucheck::records {
namespace {

using nlohmann::json;

constexpr std::array<std::string_view, 4> kSpaceNames = {"device", "managed", "pinned", "host"};

struct RelatedStack {
  std::string_view key;
  const Stack* Finding::*stack;
};

constexpr auto kRelatedStacks = std::to_array<RelatedStack>({
    {"allocated_at", &Finding::allocated_at},
    {"last_written_at", &Finding::last_written_at},
    {"freed_at", &Finding::freed_at},
    {"captured_at", &Finding::captured_at},
    {"last_launch_at", &Finding::last_launch_at},
    {"worker_stack", &Finding::worker_stack},
    {"raced_at", &Finding::raced_at},
    {"noticed_at", &Finding::noticed_at},
    {"first_sent_at", &Finding::first_sent_at},
});

std::string line(const json& record) { return record.dump(-1, ' ', false, json::error_handler_t::replace) + '\n'; }

json frames_of(const Stack* stack) {
  json frames = json::array();
  if (stack == nullptr) return frames;
  for (const auto& [module, offset, source] : stack->frames) {
    if (source != nullptr) {
      frames.push_back({{"function", source->function}, {"file", source->file}, {"line", source->line}});
    } else {
      frames.push_back({{"module", module->path}, {"offset", offset}});
    }
  }
  return frames;
}

json kernel_of(const KernelPlace& place) {
  json kernel = {{"name", place.name}};
  if (place.block) kernel["block"] = *place.block;
  if (place.thread) kernel["thread"] = *place.thread;
  if (!place.cubin.empty()) kernel["cubin"] = place.cubin;
  if (!place.function.empty()) {
    kernel["function"] = place.function;
    kernel["offset"] = place.offset;
  }
  return kernel;
}

json buffer_of(const BufferFacts& facts) {
  json buffer = {
      {"address", facts.address}, {"bytes", facts.bytes}, {"space", kSpaceNames[static_cast<size_t>(facts.space)]}};
  if (!facts.name.empty()) buffer["name"] = facts.name;
  if (!facts.device.empty()) buffer["device"] = facts.device;
  if (facts.at_fault) {
    buffer["first"] = facts.at_fault->first;
    buffer["end"] = facts.at_fault->second;
  }
  if (facts.at_fault && facts.unwritten) {
    const ScanResult& scan = *facts.unwritten;
    const auto offset_of = [&](uint32_t word) { return facts.at_fault->first + int64_t{4} * word; };
    json& runs = buffer["unwritten_runs"] = json::array();
    for (uint32_t word = 0; word < scan.sample_words; ++word) {
      if (!scan.sampled_unwritten(word)) continue;
      if (word == 0 || !scan.sampled_unwritten(word - 1)) runs.push_back({offset_of(word), 0});
      runs.back()[1] = offset_of(word + 1);
    }
    buffer["unwritten_bytes"] = 4 * scan.counts.found;
    buffer["runs_end"] = offset_of(scan.sample_words);
  }
  return buffer;
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return text;
}

std::string plain_frames(const Stack* stack) {
  std::string text;
  for (size_t i = 0; stack != nullptr && i < stack->frames.size(); ++i) {
    const auto& [module, offset, source] = stack->frames[i];
    const std::string place = source != nullptr ? fmt::format("{} {}:{}", source->function, source->file, source->line)
                                                : fmt::format("{}+{:#x}", module->path, offset);
    text += fmt::format("    #{} {}\n", i, printable(place));
  }
  return text;
}

json record_of(const Finding& finding, double seconds) {
  json record = {{"check", info(finding.check).name},
                 {"severity", name_of(finding.severity)},
                 {"message", finding.message},
                 {"notes", finding.notes},
                 {"fix", finding.fix},
                 {"seconds", seconds},
                 {"launch", finding.launch.value_or(0)},
                 {"stack", frames_of(finding.stack)}};
  if (finding.kernel) record["kernel"] = kernel_of(*finding.kernel);
  if (finding.buffer) record["buffer"] = buffer_of(*finding.buffer);
  if (finding.ranges && !finding.ranges->empty()) record["ranges"] = *finding.ranges;
  for (const auto& [key, stack] : kRelatedStacks) {
    if (finding.*stack != nullptr) record[std::string(key)] = frames_of(finding.*stack);
  }
  for (const auto& [text, stack] : finding.sites)
    record["sites"].push_back({{"text", text}, {"stack", frames_of(stack)}});
  return record;
}

json record_of(const Cost& cost) {
  return {{"calls", cost.calls}, {"bytes", cost.bytes}, {"seconds", cost.time.count()}};
}

json record_of(const History& history) {
  json record = {{"step_seconds", history.step.count()}};
  for (const History::Point& point : history.points) {
    record["memory"].push_back(point.memory);
    record["uploaded"].push_back(point.uploaded);
    record["downloaded"].push_back(point.downloaded);
  }
  return record;
}

}  // namespace

std::string process(int pid, std::string_view program, Clock::time_point start, const Options& options) {
  json variables = json::object();
  for (const std::string& name : options.identifying_variables()) {
    if (const char* value = std::getenv(name.c_str())) variables[name] = value;
  }
  return line({{"type", "process"},
               {"pid", pid},
               {"program", program},
               {"start_ns", std::chrono::nanoseconds(start.time_since_epoch()).count()},
               {"environment", std::move(variables)}});
}

std::string finding(size_t id, const Finding& finding, bool held, double seconds) {
  json record = record_of(finding, seconds);
  record.update({{"type", "finding"}, {"id", id}});
  if (held) record["held"] = true;
  return line(record);
}

std::string usage(const Usage& usage) {
  json record = {{"type", "usage"}, {"seconds", usage.time.count()}, {"history", record_of(usage.history)}};
  for (size_t kind = 0; kind < usage.groups.size(); ++kind) {
    json& group = record["groups"][std::string(kActivities[kind].key)] = record_of(usage.groups[kind].total);
    group["sites"] = json::array();
    for (const auto& [stack, cost] : usage.groups[kind].sites) {
      group["sites"].emplace_back(record_of(cost))["stack"] = frames_of(stack);
    }
  }
  record["advice"] = json::array();
  for (const auto& [finding, cost] : usage.advice) {
    json& advice = record["advice"].emplace_back(record_of(finding, usage.time.count()));
    advice["count"] = finding.occurrences;
    (advice["cost"] = record_of(cost))["share"] = std::min(cost.time / usage.time, 1.0);
  }
  return line(record);
}

std::string label(uint16_t id, std::string_view text, const Stack* stack) {
  return line({{"type", "label"}, {"id", id}, {"text", text}, {"stack", frames_of(stack)}});
}

std::string allocation_site(const Stack* stack) {
  return line({{"type", "allocation_site"}, {"stack", frames_of(stack)}});
}

std::string note(std::string_view text, bool is_gap) {
  return line({{"type", "note"}, {"text", text}, {"gap", is_gap}});
}

std::string tracer(bool active, std::string_view reason) {
  return line({{"type", "tracer"}, {"active", active}, {"reason", reason}});
}

std::string with_text(std::string_view type, std::string_view key, std::string_view text) {
  return line({{"type", type}, {std::string(key), text}});
}

std::string with_number(std::string_view type, std::string_view key, int64_t number) {
  return line({{"type", type}, {std::string(key), number}});
}

std::string plain_text(const Finding& finding) {
  std::string text = fmt::format("gpucheck: {}[{}]: {}\n{}", name_of(finding.severity), info(finding.check).name,
                                 printable(finding.message), plain_frames(finding.stack));
  for (const auto& [key, stack] : kRelatedStacks) {
    if (finding.*stack == nullptr) continue;
    std::string label(key);
    std::ranges::replace(label, '_', ' ');
    text += fmt::format("  {}:\n{}", label, plain_frames(finding.*stack));
  }
  return text + fmt::format("  Fix: {}\n", printable(finding.fix));
}

}  // namespace gpucheck::records
