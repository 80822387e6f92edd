#pragma once

#include <fmt/core.h>

#include <optional>

#include "engine/base/ranges.hpp"
#include "engine/findings/finding.hpp"

namespace gpucheck {

// An error if the calling thread is in a range that forbids transfers. `what` happened there.
template <class Describe>
std::optional<Finding> check_transfer_guard(Check check, const Stack* stack, Describe what) {
  const Ranges ranges = current_ranges();
  const Range* guard = ranges.guard();
  if (guard == nullptr) return std::nullopt;
  Finding finding(check, stack,
                  guard->name.empty()
                      ? fmt::format("{} inside a transfer guard", what())
                      : fmt::format("{} inside the range '{}', which forbids transfers", what(), guard->name),
                  "move it out of the guarded code, or keep the data on the device.");
  finding.severity = Severity::error;
  return finding;
}

}  // namespace gpucheck
