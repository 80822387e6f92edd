#include "report/summary_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "report/finding_text.hpp"
#include "report/stack_text.hpp"

namespace gpucheck::report {
namespace {

using Lines = std::vector<std::string>;

constexpr size_t kMaxListedFindings = 20;

std::string headline(const Report& report, const Palette& palette) {
  constexpr std::array<std::array<std::string_view, 2>, kSeverityNames.size()> kNouns = {
      {{"piece of advice", "pieces of advice"}, {"warning", "warnings"}, {"error", "errors"}}};
  Lines parts;
  for (const Severity severity : {Severity::error, Severity::warning, Severity::advice}) {
    const auto count = static_cast<uint64_t>(std::ranges::count(report.findings, severity, &Finding::severity));
    const auto& [one, many] = kNouns.at(static_cast<size_t>(severity));
    if (count) parts.push_back(palette.severity(severity, counted(count, one, many)));
  }
  if (!parts.empty()) return fmt::format("{}", fmt::join(parts, ", "));
  if (report.coverage.processes > 0) return palette.good("no findings");
  return palette.severity(Severity::warning, "nothing was checked") +
         (report.coverage.engine_loaded ? ": no GPU call was seen" : ": the engine was never loaded into the program");
}

void list_findings(const Report& report, const Palette& palette, Lines& lines) {
  size_t listed = 0;
  for (const Severity severity : {Severity::error, Severity::warning, Severity::advice}) {
    for (const Finding& finding : report.findings) {
      if (finding.severity != severity || ++listed > kMaxListedFindings) continue;
      const std::string place = main_place(finding.stack);
      std::string line = finding_label(finding, palette) + (place.empty() ? "" : " at " + palette.place(place));
      if (finding.count > 1) line += fmt::format(", {} times", grouped(finding.count));
      if (finding.processes.size() > 1) line += fmt::format(" in {} processes", finding.processes.size());
      lines.push_back(line);
    }
  }
  if (listed > kMaxListedFindings) lines.push_back(fmt::format("and {} more", grouped(listed - kMaxListedFindings)));
}

void describe_work(const Coverage& coverage, Lines& lines) {
  const auto number = [&](Counter counter) { return grouped(coverage[counter]); };
  const auto if_any = [&](Counter counter, std::string_view what) {
    return coverage[counter] ? fmt::format(", {} {}", number(counter), what) : "";
  };
  const std::string devices = printable(fmt::format("{}", fmt::join(coverage.devices, ", ")));
  lines.push_back(fmt::format("Devices:     {}{}", devices.empty() ? "none was used" : devices,
                              coverage.processes > 1 ? fmt::format(", from {} processes", coverage.processes) : ""));
  lines.push_back(coverage[Counter::launches] == 0
                      ? "Launches:    none"
                      : fmt::format("Launches:    {} ({} traced, {} scanned, {} skipped)", number(Counter::launches),
                                    number(Counter::launches_traced), number(Counter::launches_scanned),
                                    number(Counter::launches_skipped)));
  lines.push_back(fmt::format(
      "Allocations: {} ({} poisoned{}{})", number(Counter::allocations), number(Counter::allocations_poisoned),
      if_any(Counter::allocations_left_alone, "left alone"), if_any(Counter::pool_blocks, "inside pools")));
  const uint64_t copies = coverage[Counter::uploads] + coverage[Counter::downloads] + coverage[Counter::device_copies];
  if (copies) {
    lines.push_back(fmt::format("Copies:      {} ({} up, {} down{}{})", grouped(copies), number(Counter::uploads),
                                number(Counter::downloads), if_any(Counter::device_copies, "on the device"),
                                if_any(Counter::copies_unscanned, "not scanned")));
  }
}

bool is_about_unwritten_memory(const Finding& finding) { return info(finding.check).name.starts_with("uninit-"); }

void describe_gaps(const Report& report, Lines& lines) {
  const Coverage& coverage = report.coverage;
  if (coverage.tracer && !coverage.tracer->active) {
    std::string reason = printable(coverage.tracer->reason);
    if (reason.ends_with('.')) reason.pop_back();
    lines.push_back(fmt::format("Kernels were not traced{}{}.", reason.empty() ? "" : ": ", reason));
  }
  if (coverage[Counter::findings_dropped]) {
    lines.push_back(fmt::format("Left out: {} past the limit of {} in a process.",
                                counted(coverage[Counter::findings_dropped], "finding", "findings"),
                                grouped(kMaxFindings)));
  }
  for (const std::string& note : coverage.notes) lines.push_back(printable(note));
  if (!report.run.options.poison) {
    if (coverage.processes)
      lines.emplace_back("Uses of unwritten memory were not looked for, because of --poison=off.");
  } else if (std::ranges::any_of(report.findings, is_about_unwritten_memory)) {
    lines.emplace_back("Unwritten memory holds NaN under gpucheck, so results may differ; --poison=off undoes that.");
  }
}

void describe_outcome(const Outcome& outcome, Lines& lines) {
  if (outcome.state == RunState::killed) {
    lines.push_back(fmt::format("The program was killed by signal {} ({}).", outcome.code, strsignal(outcome.code)));
  } else if (outcome.state == RunState::vanished) {
    lines.emplace_back("The program ended without calling exit, so leaks were not looked for.");
  } else if (outcome.state == RunState::exited && outcome.code != 0) {
    lines.push_back(fmt::format("The program exited with status {}.", outcome.code));
  }
}

}  // namespace

std::string summary_text(const Report& report, const Palette& palette) {
  Lines lines;
  list_findings(report, palette, lines);
  if (report.coverage.processes > 0) describe_work(report.coverage, lines);
  describe_gaps(report, lines);
  describe_outcome(report.run.outcome, lines);

  std::string text = "gpucheck: " + headline(report, palette) + '\n';
  for (const std::string& line : lines) text += "  " + line + '\n';
  return text;
}

}  // namespace gpucheck::report
