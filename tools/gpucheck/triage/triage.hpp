#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/report.hpp"
#include "protocol/options.hpp"
#include "triage/baseline.hpp"
#include "triage/rule_set.hpp"

namespace gpucheck::report {

// Decides what becomes of a finding: --checks, the kernel filters, the suppressions and the baseline.
class Triage {
 public:
  // Reads the files that the options name. Throws InputError.
  explicit Triage(const Options& options);

  // The first rule that hides the finding, with its count.
  std::optional<Suppressed> hide(const Finding& finding) const;

  // Sets `in_baseline`, if there is a baseline. `identity` is identity_of(finding).
  void compare_with_baseline(Finding& finding, const std::string& identity);

  // Does both for each finding of a saved report.
  void apply(Report& report);

  bool spares_sites() const;

  // The first rule under which allocations from this stack stay unpoisoned, with a count of one site.
  std::optional<Suppressed> spare(const Stack& allocation) const;

  const Options& options() const { return options_; }
  const std::vector<Suppression>& rules() const { return rules_.all(); }

 private:
  Options options_;
  RuleSet rules_;
  std::optional<Baseline> baseline_;
};

// The exit status that a report calls for.
int verdict_on(const Report& report, const Options& options);

}  // namespace gpucheck::report
