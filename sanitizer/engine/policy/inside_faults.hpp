#pragma once

#include "engine/events/inside.hpp"
#include "engine/policy/launch_step.hpp"

namespace gpucheck {

struct InsideVerdict {
  std::vector<InsideFault> faults;
  bool is_complete = true;
};

// Says which of a trace's hits inside blocks are faults, and makes one of those that have the same cause.
InsideVerdict judge_inside(const Trace& trace, std::span<const InsideResult> results, const Options& options);

}  // namespace gpucheck
