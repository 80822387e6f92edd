#pragma once

#include <functional>
#include <vector>

#include "engine/findings/finding.hpp"
#include "engine/probes/backend.hpp"

namespace gpucheck {

// One finding for each place that allocated some of `live`. `held_by_global` tells which a static variable points to.
std::vector<Finding> leaks_at_exit(const std::vector<AllocationPtr>& live,
                                   const std::function<bool(const Allocation&)>& held_by_global);

// A program may leave its buffers for a reset of the device to free, but not one more on every step.
std::vector<Finding> leaks_at_reset(const std::vector<AllocationPtr>& live);

// Tells a place whose allocations pile up from one that loads a data set, which is quick and launches little.
class GrowthWatch {
 public:
  // True when it is time to look at the site's buffers with `growing_leak`.
  bool allocated(uint64_t launches, Clock::time_point now);
  void freed() { *this = {}; }

 private:
  uint64_t steps_ = 0;  // allocations with a launch before each, and no free since the first
  uint64_t last_launch_ = 0;
  uint64_t next_look_ = 0;
  Clock::time_point since_;
};

// A leak if most of a site's buffers, given in any order, were never used once the next one had been allocated.
std::optional<Finding> growing_leak(std::vector<AllocationPtr> live);

}  // namespace gpucheck
