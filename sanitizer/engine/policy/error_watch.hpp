// Failed calls. Programs probe for some failures and recover, so those are held until it is clear which it was.
#pragma once

#include <mutex>
#include <optional>

#include "engine/checks/cuda_error.hpp"
#include "engine/policy/session.hpp"

namespace gpucheck {

class ErrorWatch {
 public:
  // What tells a retry from an unrelated launch.
  struct LaunchIdentity {
    const void* kernel = nullptr;
    uint64_t pointers = 0;

    bool operator==(const LaunchIdentity&) const = default;
  };

  explicit ErrorWatch(Session& session) : session_(session) {}

  void failed(const Failure& failure, const Stack* stack);
  void launch_failed(const Failure& failure, const Stack* stack, LaunchIdentity launch);

  void allocation_succeeded(const Stack* stack);
  bool holds_allocation_failure();
  bool holds_any() const { return holds_any_; }
  void launch_succeeded(LaunchIdentity launch);
  void error_was_fetched();
  void results_were_fetched();
  // A bad pointer was used, as happens when nobody looks at the result of an allocation.
  void bad_pointer_was_used(bool was_null);
  void program_ends(int status);

  std::mutex& mutex() { return mutex_; }

 private:
  struct HeldLaunch {
    size_t id;
    LaunchIdentity identity;
    bool fetched = false;
  };

  Session& session_;
  std::mutex mutex_;
  std::atomic<bool> holds_any_{false};
  std::vector<size_t> allocations_;
  std::optional<size_t> recovered_allocation_;
  const Stack* failed_at_ = nullptr;
  uint64_t launches_at_failure_ = 0;
  bool was_retried_ = false;
  std::vector<HeldLaunch> launches_;
};

}  // namespace gpucheck
