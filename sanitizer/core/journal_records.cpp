#include "core/journal_records.hpp"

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

}  // namespace

std::string process(int pid, std::string_view program) {
  return line({{"type", "process"}, {"pid", pid}, {"program", program}});
}

std::string finding(size_t id, const Finding& finding, bool held, double seconds) {
  json record = {{"type", "finding"},
                 {"id", id},
                 {"check", info(finding.check).name},
                 {"severity", name_of(finding.severity)},
                 {"message", finding.message},
                 {"notes", finding.notes},
                 {"fix", finding.fix},
                 {"seconds", seconds},
                 {"launch", finding.launch.value_or(0)},
                 {"stack", frames_of(finding.stack)}};
  if (held) record["held"] = true;
  if (finding.kernel) record["kernel"] = kernel_of(*finding.kernel);
  if (finding.buffer) record["buffer"] = buffer_of(*finding.buffer);
  for (const auto& [key, stack] : kRelatedStacks) {
    if (finding.*stack != nullptr) record[std::string(key)] = frames_of(finding.*stack);
  }
  return line(record);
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
