#pragma once

#include <pthread.h>

#include <bit>
#include <mutex>
#include <utility>

#include "engine/base/stacks.hpp"
#include "engine/findings/ledger.hpp"
#include "engine/findings/reporter.hpp"
#include "engine/model/allocation_map.hpp"
#include "engine/model/kernel_room.hpp"
#include "engine/model/order.hpp"
#include "engine/policy/budget.hpp"
#include "engine/probes/backend.hpp"
#include "engine/probes/patience.hpp"
#include "engine/probes/pending_work.hpp"
#include "protocol/options.hpp"

namespace gpucheck {

// A call site's claim on the budget. What is new is always checked.
struct SiteTurn {
  static constexpr uint32_t kFreeChecks = 4;

  bool take(Budget& budget, Seconds cost, bool on_credit = true) {
    if (checks++ < kFreeChecks) return true;
    return on_credit || budget.is_unlimited() ? budget.allows(turn, cost) : budget.allows_without_credit(turn, cost);
  }

  uint64_t checks = 0;
  Budget::Turn turn;
};

// A place that allocates memory.
struct FillSite {
  // Poisons its next few allocations, whatever the budget. A suspicion that keeps proving idle counts ever less.
  bool suspect() {
    if (!std::has_single_bit(++suspicions)) return false;
    fills.checks = 0;
    return true;
  }

  SiteTurn fills;
  uint64_t suspicions = 0;
  // Its memory is dealt with at once by the library call that allocated it, or written whole by a product. That seldom
  // goes wrong, so the starting credit is kept for the rest.
  bool is_routine = false;
  std::optional<bool> is_spared;
};

// Call it for a buffer that is being read. If nothing has written it and it got no poison, its successors will.
inline bool suspect_if_untouched(const Allocation& buffer) {
  return buffer.fresh && buffer.unpoisoned && buffer.site != nullptr && buffer.site->suspect();
}

// Call it when `stack` uses or frees a buffer that was fresh until then.
inline void note_first_use(const Allocation& buffer, const Stack* stack) {
  if (buffer.was_poisoned && buffer.site != nullptr && !buffer.site->is_routine && stack->is_stock()) {
    buffer.site->is_routine = in_same_library_call(*buffer.allocated_at, *stack);
  }
}

// The state that all of the engine's watches share.
struct Session {
  static constexpr uint64_t kStartingCredit = 36000;
  static constexpr uint64_t kSmallCredit = 4000;
  // Asking a busy device whether it is idle takes 0.1 ms, so this keeps that within 1% of the time.
  static constexpr std::chrono::milliseconds kBusySpell{10};

  Session(const Options& options, const Tags& tags, Sink& sink, AddressSpace& addresses)
      : options(options),
        tags(tags),
        sink(sink),
        addresses(addresses),
        stacks(options.stack_depth),
        reporter(sink),
        ledger(sink, reporter, !options.timeline.empty()),
        scan_budget(options.budget * 0.45, options.trace == TraceMode::all ? UINT64_MAX : kStartingCredit),
        trace_budget(options.budget * 0.3, 0),
        red_zone_budget(options.budget * 0.1, options.trace == TraceMode::all ? UINT64_MAX : kSmallCredit),
        race_budget(options.budget * 0.1, options.trace == TraceMode::all ? UINT64_MAX : kSmallCredit),
        content_budget(options.budget * 0.05, kSmallCredit) {
    // It is held for far less time than it takes to sleep and wake, so a thread that finds it taken spins first.
    *mutex.native_handle() = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
  }

  uint64_t count(Counter counter) { return sink.tally()[counter].fetch_add(1, std::memory_order_relaxed) + 1; }
  // Cheaper, for a counter that is only ever changed with the lock held.
  void count_under_lock(Counter counter) {
    Tally::Cell& cell = sink.tally()[counter];
    cell.store(cell.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  uint64_t launches() { return sink.tally()[Counter::launches].load(std::memory_order_relaxed); }

  // The length of the run, had the engine not held it up. Call it with the lock held.
  Seconds program_time(Clock::time_point now) {
    ledger.start(now);
    return ledger.run_time(now) - OwnTime::total();
  }

  // Judges the scans and traces that have finished.
  void collect() {
    if (pending.empty()) return;
    const std::lock_guard lock(mutex);
    pending.judge_all();
  }

  // Whether a job may go on `queue`, at `work`, where the program has no kernel. It may let go of the lock.
  bool finds_room(Queue queue, Stamp work, std::unique_lock<std::mutex>& lock) {
    if (room.is_certain(order, *queue.backend, work)) return true;
    if (!traces_all && coarse_now() < busy_until) return false;
    lock.unlock();
    std::unique_ptr<Ticket> idle = queue.backend->idle();
    const bool is_idle = idle && (traces_all ? patience.wait_for(*idle) : idle->wait(Seconds{0}));
    idle.reset();
    lock.lock();
    if (!is_idle) busy_until = coarse_now() + kBusySpell;
    return is_idle;
  }

  // The engine has been given these addresses for itself, so a stale pointer to them must not reach the driver.
  void taken_by_engine(const Extent& memory) {
    const std::lock_guard lock(mutex);
    const auto is_there = [&](const Allocation& freed) {
      return freed.life == Life::released && freed.address - memory.address < memory.bytes();
    };
    for (const AllocationPtr& freed : allocations.outer(is_there)) {
      freed->life = Life::held;
      freed->freed_fill = false;
      // What lies beyond may still go to the driver.
      freed->bytes = std::min(freed->bytes, memory.end() - freed->address);
      freed->red_zone = 0;
    }
  }

  // What lies at `address`, or null for pageable host memory and wild pointers. Call it with the lock held.
  AllocationPtr locate(Address address) {
    AllocationPtr tracked = allocations.find(address);
    if (tracked && tracked->life != Life::released) return tracked;
    if (auto foreign = addresses.driver_memory(address)) return std::make_shared<Allocation>(std::move(*foreign));
    if (!tracked || !addresses.is_host_memory(address)) return tracked;
    allocations.erase(*tracked);
    return nullptr;
  }

  // Where the usable memory that starts with `allocation` ends, looking no further than `wanted`. Virtual memory
  // mappings that adjoin are one buffer to the program.
  Address usable_end(const Allocation& allocation, Address wanted) const {
    Address end = allocation.end();
    while (allocation.allocator == Allocator::mapped && end < wanted) {
      const AllocationPtr next = allocations.find_outer(end);
      if (!next || next->allocator != Allocator::mapped || !next->is_live()) break;
      end = next->end();
    }
    return end;
  }

  // Reports the use of a buffer's poison, and with it the kernel that moved the poison there.
  void report_poison(Finding finding, Allocation& buffer) {
    if (finding.severity != Severity::advice && buffer.poison_moved_in)
      reporter.report(*std::exchange(buffer.poison_moved_in, nullptr));
    reporter.report(std::move(finding));
  }

  const Options options;
  const Tags tags;
  Sink& sink;
  AddressSpace& addresses;
  StackTable stacks;
  Reporter reporter;
  Patience patience;
  std::atomic<bool> traces_all{options.trace == TraceMode::all};

  // Guards what follows, and every Allocation. Never hold it across a call that queues work or waits: the queue may be
  // full behind a kernel that waits for another thread, which would in turn wait for the lock.
  std::mutex mutex;
  AllocationMap allocations;
  SiteTable<FillSite> fill_sites;
  PendingWork pending{sink};
  Order order;
  KernelRoom room;
  Clock::time_point busy_until;
  Ledger ledger;
  Budget scan_budget;
  Budget trace_budget;
  Budget red_zone_budget;
  Budget race_budget;
  Budget content_budget;
};

}  // namespace gpucheck
