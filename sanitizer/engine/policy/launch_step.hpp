#pragma once

#include <boost/container/small_vector.hpp>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/own_time.hpp"
#include "engine/events/faults.hpp"
#include "engine/policy/launch_plan.hpp"

namespace gpucheck {

enum class TraceReason {
  none,
  needed,
  budget,
  light,  // on the budget too, but so cheap that nothing waits for it
};

// A traced launch, and how memory stood when it began.
struct Trace {
  const Stack* stack = nullptr;
  uint64_t number = 0;
  Stamp stamp;
  LaunchPlan* plan = nullptr;
  bool library_kernel = false;
  const Backend* device = nullptr;
  bool device_reads_pageable = false;
  TraceReason reason = TraceReason::none;
  uint64_t exact_shape = 0;
  TraceRequest request;
  InsideChoice inside;
  bool sees_staging = false;
  bool may_cast_poison = false;
  std::vector<LaunchOperand> operands;
  std::vector<std::pair<std::string, const Stack*>> capture_sites;

  // One of each for every region.
  std::vector<AllocationPtr> buffers;
  std::vector<bool> was_fresh;
  std::vector<const Stack*> written_at;

  Clock::time_point started;
  std::shared_ptr<TraceTicket> ticket;
  bool saw_tensor_loads = false;
  std::vector<size_t> held;  // findings from while it was still running
  Notes notes;
};

// One launch, from its plan to its commit. It belongs to the thread that makes the launch.
struct LaunchStep {
  // A buffer that the launch is expected to use, and that has poison or a red zone to look at.
  struct Target {
    LaunchOperand operand;
    Use use;
    bool is_argument;  // and not reached through a pointer in memory
  };

  enum class Inputs { clean, unchecked, poisoned };

  // An aggregate's inline storage would be zeroed, which was a tenth of a launch's cost.
  LaunchStep(const Launch& launch, Launcher& launcher, const Stack* stack)
      : launch(launch), launcher(launcher), stack(stack) {}

  // Few launches have any, so the loop over an optimizer's hundreds of operands is to stay small.
  [[gnu::noinline]] void add_target(const LaunchOperand& operand, const Use& use, bool is_argument) {
    targets.push_back({operand, use, is_argument});
  }

  const Launch& launch;
  Launcher& launcher;
  const Stack* stack;
  bool can_trace = launcher.can_trace();
  uint64_t number = 0;
  LaunchShape shape;
  Stamp stamp;
  LaunchPlan* plan = nullptr;
  boost::container::small_vector<Target, 8> targets;
  bool has_unchecked_input = false;

  bool is_light = false;
  bool keeps_patches = false;
  TraceReason reason = TraceReason::none;
  Inputs inputs = Inputs::unchecked;
  std::shared_ptr<Trace> trace;
  std::vector<TraceRegion> regions;
  std::optional<OwnTime> own_time;
  bool verifies = false;
  std::optional<Clock::time_point> started;  // set if it is timed
  bool needs_commit = true;
  bool launched = false;
  Notes notes;
};

// Memory in stream order may not exist yet, or any more, on a stream that only carries a pointer to it.
inline bool is_safe_to_touch(const Allocation& buffer, const Use& use) {
  return use.read || use.written || buffer.allocator == Allocator::plain;
}

// A slow trace must wait until the run has earned it, or one of them would break the budget of a short run.
inline bool has_earned_a_trace(const LaunchPlan& plan, const Options& options) {
  constexpr int kMargin = 4;  // traces have under a third of the budget
  return (coarse_now() - plan.traced_at) * options.budget > kMargin * plan.trace_cost;
}

}  // namespace gpucheck
