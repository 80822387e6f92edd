#pragma once

#include <thread>
#include <vector>

#include "engine/policy/launch_step.hpp"
#include "engine/policy/policy.hpp"
#include "engine/probes/known_bytes.hpp"

namespace gpucheck {

// Sees the CPU's accesses to managed memory, by closing its pages between two calls of the program's. The driver holds
// the GPU to those permissions too, so pages are closed only while the device is idle and nobody can give it work.
class ManagedPages : Policy {
 public:
  explicit ManagedPages(const Policy& policy) : Policy(policy) {}

  void on(const Allocated& allocated);
  void on(const DeviceOpened&) { ++devices_; }
  void on(const TraceBegins& trace);
  void on(const TraceEnded& ended);
  void on(const CopyQueued&) { unfinished_.clear(); }
  void on(const HostWork&) { unfinished_.clear(); }
  void on(const WorkMissed&) { unfinished_.clear(); }
  void on(const Forked&) { open_all(); }
  void on(const ManagedOpens&) { open_all(); }
  void on(const CallEnded&);
  void on(ClosedPageTouched& touch);

  void launching(const LaunchStep& step);

 private:
  // A kernel that the program has not waited for.
  struct Use {
    Stamp work;
    const Stack* stack;
    std::string_view kernel;
    uint64_t untold_waits;
    AllocationPtr buffer;
    std::shared_ptr<const TracedBytes> bytes;
  };

  struct Watched {
    bool is_live() const { return buffer && buffer->is_live(); }
    bool wants_turn() const { return is_live() && turns_left > 0 && buffer->contents.may_hold_poison(); }

    AllocationPtr buffer;
    int turns_left;  // to be closed for its poison
    Extent closed;
  };

  size_t slot_of(const Watched& watched) const { return kMaxFlights + (&watched - watched_.data()); }
  bool is_alone() const;
  void close_all(bool for_poison);
  void close(Watched& watched, const Extent& bytes);
  void open(Watched& watched);
  void open_all();
  void spare_buffers_of(const Extent& bytes);
  bool tell_race(const Allocation& buffer, const ClosedPageTouched& touch);
  void look_for_poison(Watched& watched, const ClosedPageTouched& touch);

  std::thread::id user_;  // of CUDA
  int devices_ = 0;
  int turns_for_race_ = 0;
  uint64_t opened_ = 0;
  bool was_traced_ = false;  // in this call
  std::vector<Use> unfinished_;
  std::array<Watched, kMaxManagedWatched> watched_{};
};

}  // namespace gpucheck
