#pragma once

#include "engine/policy/launch_step.hpp"
#include "engine/policy/policy.hpp"

namespace gpucheck {

// The probes around a launch that is not traced: its inputs before it, and its red zones after.
class LaunchScans : Policy {
 public:
  explicit LaunchScans(const Policy& policy) : Policy(policy) {}

  // Sets `step.inputs`.
  void scan_inputs(LaunchStep& step);

  bool takes_red_zone_turn(const LaunchStep& step);
  void verify_red_zones(const LaunchStep& step);
};

}  // namespace gpucheck
