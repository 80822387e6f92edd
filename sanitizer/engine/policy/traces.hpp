#pragma once

#include "engine/policy/launch_step.hpp"
#include "engine/policy/policy.hpp"

namespace gpucheck {

// One traced launch, from the table of memory that it is given to the faults and lessons that it leaves.
class Traces : Policy {
 public:
  struct Crash {
    const Stack* launch = nullptr;  // the traced launch that did not end, if there is one
    bool explained = false;
  };

  explicit Traces(const Policy& policy) : Policy(policy) {}

  void plan(LaunchStep& step);
  void commit(LaunchStep& step);

  // Reads what the traces under way on a failed device had recorded.
  Crash device_failed(const Backend& backend, LaunchEnd end);

 private:
  enum class Poison { in_runs, scattered };

  void want_patch_if(const LaunchStep& step, bool (*is_wanted)(const LaunchOperand&), Poison least, bool& patch);
  void prepare_split(LaunchStep& step);
  void prepare_inside(LaunchStep& step);
  void snapshot(LaunchStep& step);
  void scan_tensor_maps(const LaunchStep& step);
  void read(Trace& trace, bool finished);
  void read_inside(const Trace& trace, std::span<const InsideResult> results, bool finished);
  void publish(const Trace& trace, const TraceResult& result, const TracedAccess& access);
  void learn(const Trace& trace, const TraceResult& result);

  LaunchEnd failure_ = LaunchEnd::other_failure;
  Crash crash_;
};

}  // namespace gpucheck
