// Asynchronous copies to and from pinned memory, from their call until the program has waited for them.
#pragma once

#include <deque>
#include <unordered_map>

#include <functional>
#include "engine/policy/copy.hpp"
#include "engine/policy/session.hpp"

namespace gpucheck {

// A source is fingerprinted, and a destination's pages are closed to the CPU. Call it with the session's lock held.
class FlightWatch {
 public:
  explicit FlightWatch(Session& session) : session_(session) {}

  // These are safe without the lock.
  bool is_closed(const Extent& bytes) const;
  // For a wait that could not be told: no flight so far is a fault any more.
  void excuse_all() { excused_up_to_ = latest_tick_.load(); }
  void host_function_queued() { ++host_functions_; }
  void host_function_ended() { --host_functions_; }
  bool has_ever_closed_pages() const { return ever_closed_; }

  bool empty() const { return flights_.empty(); }

  // Before any copy is queued, and after an asynchronous one was.
  void make_way_for(const CopyPlan& plan);
  void launched(CopyPlan& plan);
  // Calls `look` once the host has waited for the download at `work`. It never does if that download is not followed.
  void on_landing(Stamp work, std::function<void()> look);

  // Ends the flights that the host has now waited for.
  void land(const Stack* noticed_at);
  void land_all();

  // `work` may touch host memory or signal the host by itself, so nothing about it can be judged until it is waited
  // for.
  void host_is_shared_with(Stamp work);

  // A kernel that has never been traced may set a flag that it finds through a pointer in memory. Accesses to a
  // destination are no faults yet while one runs, and none at all if it `signalled` the host.
  using UnknownLaunch = std::vector<Finding>;
  std::shared_ptr<UnknownLaunch> unknown_launch_begins();
  void unknown_launch_ended(std::shared_ptr<UnknownLaunch> launch, bool signalled);

  // Opens the pages, so that the access can go ahead. Without a stack it is the driver's, and no fault.
  void touched(const Extent& accessed, bool wrote, const Stack* stack);

  uint64_t pages_opened() const { return opened_; }
  bool was_closed_lately(Address address) const;
  void freeing(const Extent& memory, bool driver_waits, const Stack* stack);

 private:
  struct Flight {
    Extent host;
    AllocationPtr buffer;
    Stamp stamp;
    const Stack* stack;
    Ranges ranges;
    bool is_upload;
    std::optional<uint64_t> fingerprint;
    Extent closed;
    size_t slot = 0;  // in closed_pages_
    std::function<void()> look;
  };
  static constexpr size_t kMaxFlights = 256;

  template <class Visit>
  void end_if(Visit ends);
  void check_source(Flight& flight, const Stack* noticed_at);
  void open(Flight& flight);
  void distrust_until(Stamp work);
  void report(const Flight& flight, Finding finding);

  Session& session_;
  std::deque<Flight> flights_;
  std::weak_ptr<UnknownLaunch> unknown_launch_;
  std::unordered_map<const Stack*, SiteTurn> sites_;
  std::vector<Stamp> shared_work_;  // the latest on each stream
  std::atomic<uint64_t> host_functions_{0};
  std::atomic<uint64_t> latest_tick_{0};
  std::atomic<uint64_t> excused_up_to_{0};
  std::array<std::array<std::atomic<Address>, 2>, kMaxFlights> closed_pages_{};  // begin, and end or 0
  std::atomic<uint32_t> closed_{0};
  std::atomic<bool> ever_closed_{false};
  std::array<Extent, 64> opened_lately_;
  size_t opened_ = 0;
};

}  // namespace gpucheck
