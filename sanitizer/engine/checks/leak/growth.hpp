#pragma once

#include <algorithm>
#include <vector>

#include "engine/model/allocation.hpp"

namespace gpucheck {

// Tells a place whose allocations pile up from one that loads a data set, which is quick and launches little.
class Growth {
 public:
  // True when it is time to look at the site's buffers with `are_abandoned`.
  bool allocated(uint64_t launches, Clock::time_point now) {
    if (launches == last_launch_) return false;
    last_launch_ = launches;
    if (steps_++ == 0) since_ = now;
    if (steps_ < std::max(kMinGrowthSteps, next_look_) || now - since_ < kMinGrowthTime) return false;
    next_look_ = 2 * steps_;
    return true;
  }

  bool looks_suspect() const { return 2 * steps_ >= kMinGrowthSteps; }
  void freed() { *this = {}; }

  // Whether nine in ten were never used again once the next two had been allocated. It sorts them by age.
  static bool are_abandoned(std::vector<AllocationPtr>& live) {
    std::ranges::sort(live, {}, &Allocation::allocated_launch);
    size_t abandoned = 0;
    for (size_t i = 0; i + 2 < live.size(); ++i) {
      if (live[i]->used_launch <= live[i + 2]->allocated_launch) ++abandoned;
    }
    return !live.empty() && abandoned * 10 >= live.size() * 9;
  }

 private:
  // Longer than it takes to fill any cache or ring of buffers.
  static constexpr uint64_t kMinGrowthSteps = 512;
  static constexpr Seconds kMinGrowthTime{30};

  uint64_t steps_ = 0;  // allocations with a launch before each, and no free since the first
  uint64_t last_launch_ = 0;
  uint64_t next_look_ = 0;
  Clock::time_point since_;
};

}  // namespace gpucheck
