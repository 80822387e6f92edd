// Decides, for each launch, between a trace, a scan of its inputs, and nothing.
#pragma once

#include <deque>
#include <unordered_set>

#include "engine/base/flat_map.hpp"
#include "engine/policy/error_watch.hpp"
#include "engine/policy/session.hpp"
#include "engine/policy/signature.hpp"
#include "engine/policy/trace_watch.hpp"
#include "engine/policy/traffic.hpp"

namespace gpucheck {

class LaunchWatch {
 public:
  LaunchWatch(Session& session, ErrorWatch& errors, Traffic& traffic)
      : session_(session), traffic_(traffic), traces_(session, errors, traffic.flights) {}

  // Makes the launch, one way or the other. False if it failed.
  bool launch(const Launch& launch, Launcher& launcher, const Stack* stack);

  // Reports a kernel's fault, which CUDA shows only in some later call, and from then on in every call.
  void device_failed(const Backend& backend, const Failure& failure, LaunchEnd end, const Stack* stack);

 private:
  // A buffer that a launch is expected to use, and that has poison or a red zone to look at.
  struct Target {
    LaunchOperand operand;
    Use use;
    bool is_argument;  // and not reached through a pointer in memory
  };
  struct Step {
    // An aggregate's inline storage would be zeroed, which was a tenth of a launch's cost.
    Step(const Launch& launch, const Stack* stack, uint64_t number, const AllocationMap& allocations)
        : launch(launch), stack(stack), number(number), shape(launch, stack, allocations) {}

    AllocationPtr share(const Allocation* buffer) const;

    const Launch& launch;
    const Stack* stack;
    uint64_t number;
    LaunchShape shape;
    Stamp stamp;
    Signature* signature = nullptr;
    boost::container::small_vector<Target, 8> targets;
    std::vector<AllocationPtr> reached;
    bool has_unchecked_input = false;
  };
  enum class Reason { none, needed, budget };
  enum class Inputs { clean, unchecked, poisoned };

  void await_earlier_checks(Step& step, std::unique_lock<std::mutex>& lock);
  void count_untraced(bool launched, Inputs inputs);
  Signature& signature_of(const LaunchShape& shape);
  static uint64_t first_launch_traced_in_full(const Options& options);
  static void find_targets(Step& step);
  void note_uses(const Step& step);
  void note_launch_ahead(const Step& step);
  static void pass_on_cast_poison(const Step& step);
  Reason reason_to_trace(const Step& step);
  bool has_earned_a_trace(const Signature& signature) const;
  bool is_worth_an_exact_trace(const Step& step);
  Inputs scan_inputs(Step& step, std::unique_lock<std::mutex>& lock);
  bool takes_red_zone_turn(const Step& step);
  static bool risks_red_zone(const Step& step, const Target& target);
  void verify_red_zones(const Step& step, std::unique_lock<std::mutex>& lock);
  void warn_of_freed_arguments(const Step& step);

  Session& session_;
  Traffic& traffic_;
  uint64_t traces_all_from_ = first_launch_traced_in_full(session_.options);
  TraceWatch traces_;
  std::deque<Signature> signatures_;
  FlatMap<Signature*> signatures_by_hash_;
  FlatMap<uint32_t> variants_by_site_;
  std::unordered_set<uint64_t> exact_traces_;
  Seconds exact_trace_time_{0};
  std::unordered_set<const Backend*> failed_devices_;
  const Stack* last_launch_ = nullptr;
};

}  // namespace gpucheck
