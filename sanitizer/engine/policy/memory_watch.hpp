// Allocations and frees: poison, red zones, the quarantine and leaks.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "engine/checks/leak.hpp"
#include "engine/policy/error_watch.hpp"
#include "engine/policy/traffic.hpp"

namespace gpucheck {

class MemoryWatch {
 public:
  enum class Fill {
    none,
    on_cpu,    // memory that the host can write
    queued,    // in stream order, within the budget
    blocking,  // the program may use it on any stream once the call returns
  };

  MemoryWatch(Session& session, Traffic& traffic, ErrorWatch& errors)
      : session_(session), traffic_(traffic), errors_(errors) {}

  static uint64_t ideal_red_zone(uint64_t bytes);
  // What the limit on the memory that red zones take leaves of that.
  uint64_t red_zone_for(uint64_t bytes, const Stack* stack);

  // False if a blocking fill did not finish in time, and was cancelled.
  bool add(Allocation allocation, Queue queue, Fill fill);
  // A block that is not `judged` is never filled, and is forgotten when it is freed.
  void add_block(Address address, uint64_t bytes, Queue queue, bool judged);
  void free_block(Address address);
  Backend* backend_of(Address address);
  void note_tensor_map(const Extent& mapped);
  void note_shared(Address address);

  struct FreePlan {
    AllocationPtr buffer;  // set if this is a sound free of a tracked buffer
    bool refused = false;  // it is wrong, it has been reported, and it must not reach the allocator
  };
  FreePlan plan_free(Address address, Allocator deallocator, const Stack* stack);
  void free_failed(Address address, Allocator deallocator, const Stack* stack);

  struct Retired {
    std::vector<Address> to_free;        // the buffer itself, or older ones that leave the quarantine
    std::shared_ptr<ScanTicket> checks;  // they must end before those are freed
  };
  // Frees that share a `lane` are in order with each other. With none, the buffer skips the quarantine.
  Retired retire(const AllocationPtr& buffer, Queue queue, const Stack* stack, std::optional<const void*> lane);

  // For memory that stays out of use until it is reported as allocated again.
  void retire_and_hold(const AllocationPtr& buffer, Queue queue, const Stack* stack);

  bool has_quarantine() {
    const std::lock_guard lock(session_.mutex);
    return quarantined_bytes_ != 0;
  }
  // Empties the quarantine of what `leaves` picks. The caller frees the addresses.
  std::vector<Address> release_quarantine(const std::function<bool(const Allocation&, const void* lane)>& leaves);

  void forget(const std::function<bool(const Allocation&)>& is_gone);
  void disown_all();
  // The end of a context has freed all of its memory. `stack` is the call that ended it.
  void context_ended(const Backend& backend, const Stack* stack);

  // Queues the last checks of the red zones and the quarantine that `queue` reaches.
  std::shared_ptr<ScanTicket> verify_all(Queue queue);
  void report_leaks(const std::function<bool(const Allocation&)>& held_by_global);

 private:
  struct Site {
    SiteTurn quarantine;
    GrowthWatch growth;
  };
  struct Verification {
    Job job;
    AllocationPtr buffer;
  };

  // Less than a word of poison is never reported, so it would only change results in silence.
  bool can_hold_poison(const Allocation& buffer) const { return session_.options.poison && buffer.bytes >= 4; }
  std::vector<Job> poison_jobs(const Allocation& allocation) const;
  bool add(Allocation&& allocation, Queue queue, Fill fill, std::unique_lock<std::mutex>& lock);
  Fill affordable_fill(Allocation& allocation, Queue queue, Fill wanted);
  bool affords_checks_at_free(const Allocation& buffer);
  void track(AllocationPtr allocation);
  std::vector<Verification> mark_freed(const AllocationPtr& buffer, Queue queue, const Stack* stack, Life life);
  void leave_quarantine(const AllocationPtr& buffer);
  void add_verification(const AllocationPtr& buffer, std::vector<Verification>& work) const;
  std::shared_ptr<ScanTicket> run(Queue queue, const std::vector<Verification>& work);

  Session& session_;
  Traffic& traffic_;
  ErrorWatch& errors_;
  SiteTable<Site> sites_;
  std::map<std::pair<const Backend*, const void*>, std::deque<AllocationPtr>> quarantine_;
  uint64_t quarantined_bytes_ = 0;
  uint64_t red_zone_footprint_ = 0;
  std::vector<Finding> leaks_ended_by_reset_;
};

}  // namespace gpucheck
