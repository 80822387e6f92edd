#include "triage/coverage_gaps.hpp"

#include <fmt/format.h>

#include "base/terminal_text.hpp"

namespace gpucheck::report {

std::vector<std::string> gap_sentences(const Report& report) {
  const Coverage& coverage = report.coverage;
  std::vector<std::string> sentences;
  if (coverage.tracer && !coverage.tracer->active) {
    std::string reason = printable(coverage.tracer->reason);
    if (reason.ends_with('.')) reason.pop_back();
    sentences.push_back(fmt::format("Kernels were not traced{}{}.", reason.empty() ? "" : ": ", reason));
  }
  if (coverage[Counter::findings_dropped]) {
    sentences.push_back(fmt::format("Left out: {} past the limit of {} in a process.",
                                    counted(coverage[Counter::findings_dropped], "finding", "findings"),
                                    grouped(kMaxFindings)));
  }
  for (const CounterInfo& row : kCounters) {
    if (!row.gap.empty() && coverage[row.counter])
      sentences.push_back(fmt::format("{}: {}.", row.gap, grouped(coverage[row.counter])));
  }
  for (const std::string& note : coverage.notes) sentences.push_back(printable(note));
  if (report.run.option("poison") == "off" && coverage.processes) {
    sentences.emplace_back("Uses of unwritten memory were not looked for, because of --poison=off.");
  }
  return sentences;
}

bool is_void(const Coverage& coverage) {
  return coverage[Counter::devices_unchecked] || coverage[Counter::records_lost];
}

std::vector<std::string> missing_coverage(const Report& report) {
  const Coverage& coverage = report.coverage;
  std::vector<std::string> reasons;
  if (coverage.processes == 0) reasons.emplace_back("no GPU call was seen");
  if (report.run.outcome.state != RunState::exited) reasons.emplace_back("the program did not reach its end");
  const bool skips_on_request = !(report.run.option("kernel-name") + report.run.option("kernel-name-exclude")).empty();
  if (const uint64_t skipped = coverage[Counter::launches_skipped]; skipped && !skips_on_request) {
    reasons.push_back(counted(skipped, "launch was skipped", "launches were skipped"));
  }
  if (const uint64_t unscanned = coverage[Counter::copies_unscanned]) {
    reasons.push_back(counted(unscanned, "copy was not scanned", "copies were not scanned"));
  }
  if (const uint64_t unpoisoned = coverage[Counter::allocations_unpoisoned]) {
    reasons.push_back(counted(unpoisoned, "allocation got no poison", "allocations got no poison"));
  }
  if (const size_t gaps = gap_sentences(report).size()) {
    reasons.push_back(counted(gaps, "gap in the checks is named above", "gaps in the checks are named above"));
  }
  return reasons;
}

}  // namespace gpucheck::report
