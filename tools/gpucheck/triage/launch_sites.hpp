// A faulty line of a kernel is one finding, however many places launch it. Suppressions and baselines tell those places
// apart, so findings are folded last, and unfolded whenever they are judged again.
#pragma once

#include <vector>

#include "base/report.hpp"

namespace gpucheck::report {

// Each group becomes its first finding, with everyone's count and processes, and the whole group as `launch_sites`.
// What is in the baseline is never grouped with what is new.
void fold_launch_sites(Report& report);

std::vector<Finding> unfolded(std::vector<Finding> findings);

// For each launch site, the user's innermost frame that tells it from the others. No place comes twice.
std::vector<const Frame*> launch_places(const Finding& folded);

}  // namespace gpucheck::report
