#include "triage/triage.hpp"

#include <algorithm>

#include "base/input_file.hpp"
#include "collect/saved_report.hpp"
#include "triage/coverage_gaps.hpp"
#include "triage/finding_identity.hpp"
#include "triage/merger.hpp"

namespace gpucheck::report {

Triage::Triage(const Options& options) : options_(options) {
  for (const std::string& path : options.suppressions) {
    rules_.add(parse_suppressions(read_input(path, "suppressions"), path));
  }
  if (!options.baseline.empty()) baseline_.emplace(load_report(options.baseline).findings);
}

std::optional<Suppressed> Triage::hide(const Finding& finding) const {
  if (!options_.wants(finding.check)) return Suppressed{.rule = "--checks", .count = finding.count};
  if (finding.kernel && !options_.wants_kernel(finding.kernel->symbol, finding.kernel->name)) {
    return Suppressed{.rule = "kernel filters", .count = finding.count};
  }
  const Suppression* rule = rules_.first_match(finding);
  if (!rule) return std::nullopt;
  Suppressed hidden = rule->origin;
  hidden.count = finding.count;
  return hidden;
}

void Triage::compare_with_baseline(Finding& finding, const std::string& identity) {
  if (baseline_) finding.in_baseline = baseline_->excuses(finding, identity);
}

void Triage::apply(Report& report) {
  Merger counts;
  for (const Suppressed& earlier : report.suppressed) counts.add(earlier);
  for (const Suppression& rule : rules()) counts.add(rule.origin);
  std::vector<Finding> kept;
  for (Finding& finding : report.findings) {
    if (const std::optional<Suppressed> hidden = hide(finding)) {
      counts.add(*hidden);
    } else {
      compare_with_baseline(finding, identity_of(finding));
      kept.push_back(std::move(finding));
    }
  }
  report.findings = std::move(kept);
  report.suppressed = std::move(counts).result().suppressed;
  if (baseline_) report.run.options["baseline"] = options_.baseline;
  if (options_.strict) report.run.options["strict"] = "on";
  count_findings(report);
}

bool Triage::spares_sites() const { return std::ranges::any_of(rules(), &Suppression::spares_sites); }

std::optional<Suppressed> Triage::spare(const Stack& allocation) const {
  for (const Suppression& rule : rules()) {
    if (!rule.spares_sites() || !rule.allocation.matches_in(allocation)) continue;
    Suppressed spared = rule.origin;
    spared.spared_sites = 1;
    return spared;
  }
  return std::nullopt;
}

int verdict_on(const Report& report, const Options& options) {
  if (!options.fail_on) return 0;
  const auto fails = [&](const Finding& finding) {
    return finding.severity >= *options.fail_on && !finding.in_baseline;
  };
  const bool has_gaps = options.strict && !missing_coverage(report).empty();
  if (has_gaps || std::ranges::any_of(report.findings, fails)) return options.error_exitcode;
  return is_void(report.coverage) ? kOwnFailureStatus : 0;
}

}  // namespace gpucheck::report
