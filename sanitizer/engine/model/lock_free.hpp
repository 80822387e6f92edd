#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "engine/model/address_filter.hpp"
#include "engine/model/host_threads.hpp"
#include "engine/model/loop_profile.hpp"
#include "engine/model/sleep_state.hpp"
#include "engine/probes/wait_limit.hpp"

namespace gpucheck {

// The most asynchronous copies that are followed at once. A training step has a few.
inline constexpr size_t kMaxFlights = 256;
inline constexpr size_t kMaxManagedWatched = 32;

// What hooks must know, or say, where they cannot wait for the engine's lock.
struct LockFree {
  bool is_closed(const Extent& bytes) const {
    const auto meets = [&](const auto& pages) { return pages[0] < bytes.end() && bytes.address < pages[1]; };
    return closed_count.load(std::memory_order_relaxed) != 0 && std::ranges::any_of(closed_pages, meets);
  }

  void note_closed(size_t slot, const Extent& pages) {
    closed_pages[slot][0] = pages.address;
    closed_pages[slot][1] = pages.end();
    ++closed_count;
  }
  void note_opened(size_t slot) {
    closed_pages[slot][1] = 0;
    --closed_count;
  }

  std::atomic<bool> traces_all;
  std::atomic<bool> awaits_recovery{false};   // a call has failed, and what follows tells whether that matters
  std::atomic<bool> examines_results{false};  // at the start of a run
  std::atomic<size_t> pending_probes{0};
  std::atomic<uint64_t> job_nanoseconds{0};  // an estimate of what our own jobs have taken of a GPU
  std::atomic<bool> has_quarantine{false};
  std::atomic<uint64_t> host_functions{0};  // that are queued or running
  std::atomic<uint64_t> untold_waits{0};    // after one, no earlier copy can be said to race with the host
  WaitLimit waits;
  AddressFilter tracked;
  SleepState sleep;
  WorkLog work;
  HostThreads threads;
  Guarded<LoopProfile> loops{};

  // Pages that are closed to the CPU: each run's begin, and its end or 0.
  std::atomic<bool> has_ever_closed_pages{false};
  std::atomic<uint32_t> closed_count{0};
  std::array<std::array<std::atomic<Address>, 2>, kMaxFlights + kMaxManagedWatched> closed_pages{};

  std::atomic<bool> has_unseen_io{false};      // a library that hands memory to the kernel by ways that are not hooked
  std::atomic<bool> has_managed{false};        // that is watched, so each call ends with `CallEnded`
  std::atomic<bool> is_managed_closed{false};  // so `ManagedOpens` must come before any call to the driver
};

}  // namespace gpucheck
