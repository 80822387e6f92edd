#include "engine/findings/journal_records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace gpucheck::records {
namespace {

constexpr auto kStackMembers = std::to_array<std::pair<Related, decltype(&Finding::stack)>>({
    {Related::allocated, &Finding::allocated_at},
    {Related::last_written, &Finding::last_written_at},
    {Related::freed, &Finding::freed_at},
    {Related::captured, &Finding::captured_at},
    {Related::last_launch, &Finding::last_launch_at},
    {Related::worker, &Finding::worker_stack},
    {Related::raced, &Finding::raced_at},
    {Related::noticed, &Finding::noticed_at},
    {Related::first_sent, &Finding::first_sent_at},
});
static_assert(kStackMembers.size() == kRelatedKeys.size());

std::string key_of(Related stack) { return std::string(kRelatedKeys[static_cast<size_t>(stack)]); }

json kernel_of(const KernelPlace& place) {
  json kernel = with({}, kKernel, place.name, place.block, place.thread);
  kernel = with(std::move(kernel), kRacedCode, place.raced_function, place.raced_offset, place.raced_as);
  if (place.function.empty()) return with(std::move(kernel), kCode, place.cubin, std::nullopt, std::nullopt);
  return with(std::move(kernel), kCode, place.cubin, place.function, place.offset);
}

std::optional<std::vector<uint64_t>> shape_of(const Elements& elements) {
  if (elements.rank < 0) return std::nullopt;
  return std::vector<uint64_t>(elements.shape.begin(), elements.shape.begin() + elements.rank);
}

// The index of the first one at fault. Without a shape, it is its place in memory.
std::optional<std::vector<uint64_t>> element_of(const BufferFacts& facts) {
  const Elements& elements = facts.elements;
  const uint64_t width = bits_of(elements.type) / 8;
  if (!facts.at_fault || static_cast<uint64_t>(facts.at_fault->first) >= facts.bytes || width == 0) return std::nullopt;
  uint64_t place = facts.at_fault->first / width;
  if (elements.rank < 0) return std::vector{place};
  if (!elements.has_order) return std::nullopt;
  std::vector<uint64_t> index(elements.rank);
  for (size_t i = index.size(); i-- > 0;) {
    const uint32_t length = elements.shape[elements.order[i]];
    index[elements.order[i]] = std::exchange(place, place / length) % length;
  }
  return index;
}

json buffer_of(const BufferFacts& facts) {
  json buffer = with({}, kBuffer, facts.name, facts.address, facts.bytes, kSpaceNames[static_cast<size_t>(facts.space)],
                     facts.device);
  buffer = with(std::move(buffer), kElements, name_of(facts.elements.type), shape_of(facts.elements), element_of(facts),
                facts.parameter);
  if (!facts.at_fault) return buffer;
  buffer = with(std::move(buffer), kAtFault, facts.at_fault->first, facts.at_fault->second);
  if (!facts.unwritten) return buffer;
  const ScanResult& scan = *facts.unwritten;
  const auto offset_of = [&](uint32_t word) { return facts.at_fault->first + int64_t{4} * word; };
  json runs = json::array();
  for (uint32_t word = 0; word < scan.sample_words; ++word) {
    if (!scan.sampled_unwritten(word)) continue;
    if (word == 0 || !scan.sampled_unwritten(word - 1)) runs.push_back({offset_of(word), 0});
    runs.back()[1] = offset_of(word + 1);
  }
  return with(std::move(buffer), kUnwritten, 4 * scan.counts.found, offset_of(scan.sample_words), std::move(runs));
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

json body_of(const Finding& finding, double seconds) {
  json body = with({}, kStory, finding.check, finding.severity, finding.message, finding.notes, finding.fix);
  body = with(std::move(body), kMoment, seconds, finding.launch.value_or(0), frames_of(finding.stack),
              finding.ranges.value_or(Texts::Value{}), finding.test);
  for (const auto& [related, stack] : kStackMembers) {
    if (finding.*stack != nullptr) body[key_of(related)] = frames_of(finding.*stack);
  }
  const ModelPlace place = finding.place.value_or(ModelPlace{});
  const ModulePath module = place.module != nullptr ? *place.module : ModulePath{};
  body = with(std::move(body), kModelsTerms, module.model, module.path, place.step(), place.is_backward);
  body = with(std::move(body), kAsides, finding.sites_heading, finding.collective);
  json sites;
  for (const auto& [text, stack] : finding.sites) sites.push_back(with({}, kRemark, text, frames_of(stack)));
  return with(std::move(body), kDetails, std::move(sites), finding.kernel ? kernel_of(*finding.kernel) : json(),
              finding.buffer ? buffer_of(*finding.buffer) : json());
}

json work_of(const Cost& cost) { return with({}, kWork, cost.calls, cost.bytes, cost.time.count()); }

// The lines that held the most at any time.
json plotted_lines_of(const History& history) {
  constexpr size_t kLinesPlotted = 24;  // the command may yet find that several are one
  std::vector<std::pair<uint64_t, size_t>> peaks;
  for (size_t line = 0; line < history.lines.size(); ++line) peaks.emplace_back(0, line);
  for (const History::Point& point : history.points) {
    for (size_t line = 0; line < std::min(point.by_line.size(), peaks.size()); ++line)
      peaks[line].first = std::max(peaks[line].first, point.by_line[line]);
  }
  std::ranges::sort(peaks, std::greater{});
  json lines;
  for (const auto& [peak, line] : peaks) {
    if (peak == 0 || lines.size() == kLinesPlotted) break;
    std::vector<uint64_t> bytes;
    for (const History::Point& point : history.points)
      bytes.push_back(line < point.by_line.size() ? point.by_line[line] : 0);
    lines.push_back(with({}, kPlottedLine, frames_of(history.lines[line]), bytes));
  }
  return lines;
}

json history_of(const History& history) {
  std::vector<uint64_t> memory, uploaded, downloaded, in_use;
  for (const History::Point& point : history.points) {
    memory.push_back(point.memory);
    uploaded.push_back(point.uploaded);
    downloaded.push_back(point.downloaded);
    in_use.push_back(point.in_use);
  }
  return with(with({}, kHistory, history.step.count(), memory, uploaded, downloaded), kUse, in_use,
              plotted_lines_of(history));
}

}  // namespace

json frames_of(const Stack* stack) {
  json frames = json::array();
  if (stack == nullptr) return frames;
  for (const auto& [module, offset, source] : stack->frames) {
    frames.push_back(source != nullptr
                         ? with({}, kSourceFrame, source->function, source->file, source->line, source->traceback)
                         : with({}, kNativeFrame, module->path, offset));
  }
  return frames;
}

std::string process(int pid, std::string_view program, Clock::time_point start, const Options& options) {
  json variables = json::object();
  for (const std::string& name : options.identifying_variables()) {
    if (const char* value = std::getenv(name.c_str())) variables[name] = value;
  }
  return line(kProcess, with({}, kProgram, pid, program), std::chrono::nanoseconds(start.time_since_epoch()).count(),
              std::move(variables));
}

std::string finding(size_t id, const Finding& finding, bool held, double seconds) {
  return line(kFinding, id, held, body_of(finding, seconds));
}

std::string usage(const Usage& usage) {
  json groups;
  for (size_t kind = 0; kind < usage.groups.size(); ++kind) {
    const auto& [total, call_sites] = usage.groups[kind];
    json sites = json::array();
    for (const auto& [stack, cost] : call_sites)
      sites.push_back(with(work_of(cost), std::tuple(kStack), frames_of(stack)));
    groups[std::string(kActivities[kind].key)] = with(work_of(total), std::tuple(kCallSites), std::move(sites));
  }
  json advice = json::array();
  for (const auto& [finding, cost, loop] : usage.advice) {
    advice.push_back(with(
        body_of(finding, usage.time.count()), kAdvice, finding.occurrences,
        with(work_of(cost), std::tuple(kShare), std::min(cost.time / (loop > Seconds{0} ? loop : usage.time), 1.0))));
  }
  return line(kUsage, usage.time.count(), history_of(usage.history), std::move(groups), std::move(advice));
}

std::string plain_text(const Finding& finding) {
  std::string text = fmt::format("gpucheck: {}[{}]: {}\n{}", name_of(finding.severity), info(finding.check).name,
                                 printable(finding.message), plain_frames(finding.stack));
  for (const auto& [related, stack] : kStackMembers) {
    if (finding.*stack == nullptr) continue;
    std::string label = key_of(related);
    std::ranges::replace(label, '_', ' ');
    text += fmt::format("  {}:\n{}", label, plain_frames(finding.*stack));
  }
  return text + fmt::format("  Fix: {}\n", printable(finding.fix));
}

}  // namespace gpucheck::records
