#include "engine/policy/memory_watch.hpp"

#include <algorithm>
#include <utility>

#include "engine/checks/bad_free.hpp"
#include "engine/checks/overwritten.hpp"

namespace gpucheck {
namespace {

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kMaxRedZoneFootprint = 64 * kMiB;
constexpr uint64_t kMaxCpuFillBytes = 64 * kMiB;
constexpr size_t kMaxLaneLength = 256;
// A block of a fill that had begun when it was cancelled has ended by then.
constexpr Seconds kCancelledFillGrace{0.1};

// The device memory that the driver really takes: small buffers share 2 MiB pages, and larger ones get whole pages.
uint64_t footprint(uint64_t bytes) {
  return bytes > kMiB ? round_up(bytes, 2 * kMiB) : 2 * kMiB / (2 * kMiB / round_up(std::max<uint64_t>(bytes, 1), 512));
}

uint64_t red_zone_footprint(uint64_t bytes, uint64_t red_zone) {
  return red_zone == 0 ? 0 : footprint(bytes + red_zone) - footprint(bytes);
}

}  // namespace

uint64_t MemoryWatch::ideal_red_zone(uint64_t bytes) {
  if (bytes == 0 || bytes > UINT64_MAX / 2) return 0;
  return round_up(bytes + std::clamp<uint64_t>(bytes / 8, 256, 64 << 10), 512) - bytes;
}

uint64_t MemoryWatch::red_zone_for(uint64_t bytes, const Stack* stack) {
  // A framework's allocations are its pools, whose sizes it has chosen with care.
  const uint64_t wanted = stack->origin == Origin::program ? ideal_red_zone(bytes) : 0;
  if (wanted == 0) return 0;
  const std::lock_guard lock(session_.mutex);
  const bool affordable = red_zone_footprint_ + red_zone_footprint(bytes, wanted) <= kMaxRedZoneFootprint;
  return affordable ? wanted : round_up(bytes, 512) - bytes;
}

std::vector<Job> MemoryWatch::poison_jobs(const Allocation& allocation) const {
  const Tags& tags = session_.tags;
  std::vector<Job> jobs;
  if (can_hold_poison(allocation)) {
    jobs.push_back({Job::Kind::fill, allocation.space == Space::pinned ? tags.host : tags.fresh, allocation.payload()});
    if (allocation.pitch > allocation.row_bytes) {
      Extent padding = allocation.payload();
      padding.address += allocation.row_bytes;
      padding.row_bytes = allocation.pitch - allocation.row_bytes;
      jobs.push_back({Job::Kind::fill, tags.red_zone, padding});
    }
  }
  if (allocation.red_zone != 0) jobs.push_back({Job::Kind::fill, tags.red_zone, allocation.red_zone_extent()});
  return jobs;
}

MemoryWatch::Fill MemoryWatch::affordable_fill(Allocation& allocation, Queue queue, Fill wanted) {
  if (allocation.allocator == Allocator::pool_block && queue.backend != nullptr) {
    allocation.born = session_.order.issue(queue);
    if (!traffic_.reuse.handed_out(allocation)) return Fill::none;
  }
  if (wanted == Fill::none) return wanted;
  FillSite& site = *(allocation.site = &session_.fill_sites[allocation.allocated_at]);
  if (!site.is_spared) site.is_spared = session_.sink.spares(allocation.allocated_at);
  if (*site.is_spared) return Fill::none;
  if (wanted != Fill::queued) return wanted;
  // A fill that nobody looks at is wasted, so beyond the credit it pays for its first scan too.
  Budget& budget = session_.scan_budget;
  allocation.scan_is_paid = site.is_routine || !budget.has_credit();
  const Seconds cost = (allocation.scan_is_paid ? 2 : 1) * Budget::cost_of_job(allocation.bytes);
  return site.fills.take(budget, cost, !site.is_routine) ? wanted : Fill::none;
}

bool MemoryWatch::add(Allocation allocation, Queue queue, Fill fill) {
  std::unique_lock lock(session_.mutex);
  return add(std::move(allocation), queue, fill, lock);
}

bool MemoryWatch::add(Allocation&& allocation, Queue queue, Fill fill, std::unique_lock<std::mutex>& lock) {
  const Origin origin = allocation.allocated_at->origin;
  allocation.judged &= origin != Origin::vendor;
  allocation.may_leak &= origin == Origin::program;
  const bool wants_poison = allocation.judged && fill != Fill::none && can_hold_poison(allocation);
  const bool is_too_large = allocation.bytes > kMaxCpuFillBytes && !session_.traces_all;
  if (!allocation.judged || (fill == Fill::on_cpu ? is_too_large : !queue.reaches(allocation))) fill = Fill::none;
  fill = affordable_fill(allocation, queue, fill);
  if (fill == Fill::queued &&
      !session_.finds_room(queue, allocation.born.tick != 0 ? allocation.born : session_.order.issue(queue), lock))
    fill = Fill::none;
  bool is_in_time = true;

  const std::vector<Job> jobs = fill == Fill::none ? std::vector<Job>{} : poison_jobs(allocation);
  bool filled = !jobs.empty();
  if (filled) lock.unlock();
  if (filled && fill == Fill::on_cpu) {
    for (const Job& job : jobs) run_on_cpu(job, session_.tags);
  } else if (filled && fill == Fill::queued) {
    filled = queue.backend->fill(queue.stream, jobs);
  } else if (filled) {
    const std::shared_ptr<ScanTicket> done = queue.backend->submit(queue.stream, jobs);
    is_in_time = !done || done->wait(Patience::kLimit);
    filled = done && is_in_time;
    if (!is_in_time) {
      done->cancel();
      done->wait(kCancelledFillGrace);
    }
  }
  if (!lock) lock.lock();

  allocation.was_poisoned = allocation.may_hold_poison = filled && can_hold_poison(allocation);
  allocation.fresh = allocation.judged && allocation.space == Space::device;  // the CPU's writes are not seen
  allocation.unpoisoned = allocation.judged && allocation.bytes >= 4 && !allocation.was_poisoned &&
                          allocation.allocator != Allocator::symbol;
  allocation.fill_is_queued = filled && allocation.allocator == Allocator::pool_block;
  allocation.red_zone_armed = filled && allocation.red_zone != 0;
  session_.count_under_lock(Counter::allocations);
  if (allocation.was_poisoned) {
    session_.count_under_lock(Counter::allocations_poisoned);
  } else if (wants_poison && !(allocation.site != nullptr && allocation.site->is_spared.value_or(false))) {
    session_.count_under_lock(Counter::allocations_unpoisoned);
  }
  if (!allocation.judged) session_.count(Counter::allocations_left_alone);
  track(std::make_shared<Allocation>(std::move(allocation)));
  return is_in_time;
}

void MemoryWatch::track(AllocationPtr allocation) {
  allocation->allocated_launch = session_.launches();
  allocation->allocated_tick = session_.order.latest_tick();
  red_zone_footprint_ += red_zone_footprint(allocation->bytes, allocation->red_zone);
  session_.ledger.allocated(*allocation);
  const Stack* site = allocation->allocated_at;
  const bool may_leak = allocation->may_leak;
  session_.allocations.insert(std::move(allocation));
  if (!may_leak || !sites_[site].growth.allocated(session_.launches(), coarse_now())) return;
  const auto from_site = [site](const Allocation& other) {
    return other.is_live() && other.allocated_at == site && !other.is_in_cache;
  };
  if (auto leak = growing_leak(session_.allocations.outer(from_site))) session_.reporter.report(std::move(*leak));
}

void MemoryWatch::add_block(Address address, uint64_t bytes, Queue queue, bool judged) {
  const Stack* stack = session_.stacks.capture();
  std::unique_lock lock(session_.mutex);
  AllocationMap& allocations = session_.allocations;
  const Address end = address + bytes;
  Allocation* pool = allocations.peek_outer(address);
  if (bytes == 0 || pool == nullptr || !pool->is_live() || end > session_.usable_end(*pool, end)) return;
  for (Allocation* part = pool; part != nullptr; part = allocations.peek_outer(part->end())) {
    if (!std::exchange(part->is_pool, true)) session_.ledger.became_pool(*part);
    part->may_hold_poison = part->fresh = part->unpoisoned = false;
    part->has_graph_blocks |= !judged;
    if (part->end() >= end) break;
  }
  session_.count_under_lock(Counter::pool_blocks);
  add({.address = address,
       .bytes = bytes,
       .allocator = Allocator::pool_block,
       .space = pool->space,
       .backend = pool->backend,
       .judged = judged,
       .allocated_at = stack},
      queue, pool->space == Space::device ? Fill::queued : Fill::none, lock);
  lock.unlock();
  errors_.allocation_succeeded(stack);
}

void MemoryWatch::free_block(Address address) {
  const Stack* stack = session_.stacks.capture();
  const std::lock_guard lock(session_.mutex);
  const AllocationPtr block = session_.allocations.find(address);
  if (!block || block->allocator != Allocator::pool_block) return;
  if (block->address != address || !block->is_live()) {
    session_.reporter.report(bad_free(address, block.get(), Allocator::pool_block, stack));
  } else {
    mark_freed(block, {}, stack, Life::held);
    traffic_.reuse.block_freed(block);
  }
}

Backend* MemoryWatch::backend_of(Address address) {
  const std::lock_guard lock(session_.mutex);
  const Allocation* buffer = session_.allocations.peek_outer(address);
  return buffer != nullptr ? buffer->backend : nullptr;
}

void MemoryWatch::note_tensor_map(const Extent& mapped) {
  const std::lock_guard lock(session_.mutex);
  const AllocationPtr buffer = session_.allocations.find(mapped.address);
  if (!buffer || mapped.address >= buffer->end()) return;
  const bool fits = !mapped.empty() && mapped.end() <= buffer->end();
  buffer->tensor_map = fits ? mapped.simplified() : Extent{mapped.address, buffer->end() - mapped.address};
}

void MemoryWatch::note_shared(Address address) {
  const std::lock_guard lock(session_.mutex);
  if (const AllocationPtr buffer = session_.allocations.find(address)) buffer->is_shared = true;
}

MemoryWatch::FreePlan MemoryWatch::plan_free(Address address, Allocator deallocator, const Stack* stack) {
  const std::lock_guard lock(session_.mutex);
  const AllocationPtr buffer = session_.allocations.find_outer(address);
  if (!buffer) return {};
  if (buffer->is_live() && buffer->address == address && frees(deallocator, buffer->allocator)) {
    if (buffer->space == Space::pinned) traffic_.flights.freeing(buffer->whole(), true, stack);
    return {buffer};
  }
  if (buffer->life != Life::held) return {};
  session_.reporter.report(bad_free(address, buffer.get(), deallocator, stack));
  return {nullptr, true};
}

void MemoryWatch::free_failed(Address address, Allocator deallocator, const Stack* stack) {
  const std::lock_guard lock(session_.mutex);
  AllocationPtr buffer = session_.allocations.find_outer(address);
  if (!buffer) buffer = session_.locate(address);
  const std::optional<Allocation> heap = buffer ? std::nullopt : session_.addresses.heap_block_around(address);
  if (buffer) buffer->may_leak = false;  // one mistake, one finding
  session_.reporter.report(bad_free(address, heap ? &*heap : buffer.get(), deallocator, stack));
}

std::vector<MemoryWatch::Verification> MemoryWatch::mark_freed(const AllocationPtr& buffer, Queue queue,
                                                               const Stack* stack, Life life) {
  std::vector<Verification> work;
  if (queue.reaches(*buffer)) {
    add_verification(buffer, work);
  } else if (buffer->red_zone_armed && buffer->space == Space::device && !buffer->freed_by_reset &&
             !session_.traces_all) {
    session_.count(Counter::checks_unfinished);  // with every launch traced, the red zone has nothing to add
  }
  session_.count_under_lock(Counter::frees);
  if (buffer->fresh && buffer->used_launch == 0) note_first_use(*buffer, stack);
  session_.ledger.freed(*buffer);
  traffic_.contents.was_freed(*buffer);
  buffer->life = life;
  buffer->freed_at = stack;
  buffer->freed_launch = session_.launches();
  red_zone_footprint_ -= red_zone_footprint(buffer->bytes, buffer->red_zone);
  if (buffer->may_leak) sites_[buffer->allocated_at].growth.freed();
  if (std::exchange(buffer->is_pool, false)) session_.allocations.erase_blocks_of(*buffer);
  if (!buffer->judged) {
    session_.allocations.erase(*buffer);
  } else if (buffer->allocator != Allocator::pool_block) {
    session_.allocations.remember(*buffer);
  }
  if (life == Life::held && queue.reaches(*buffer) && buffer->was_poisoned) {
    work.push_back({{Job::Kind::fill, session_.tags.freed, buffer->whole()}, buffer});
  }
  return work;
}

// Such frees come on every step, and each check of one is a launch. The quarantine also keeps the driver's pool from
// reusing memory that is still in the cache.
bool MemoryWatch::affords_checks_at_free(const Allocation& buffer) {
  return (buffer.was_poisoned || buffer.red_zone_armed) &&
         sites_[buffer.allocated_at].quarantine.take(session_.red_zone_budget, Budget::cost_of_job(2 * buffer.bytes));
}

MemoryWatch::Retired MemoryWatch::retire(const AllocationPtr& buffer, Queue queue, const Stack* stack,
                                         std::optional<const void*> lane) {
  Retired retired;
  std::unique_lock lock(session_.mutex);
  const bool is_in_stream = queue.backend != nullptr && (buffer->allocator == Allocator::stream_ordered ||
                                                         lane != std::optional<const void*>(nullptr));
  const Stamp free = is_in_stream ? session_.order.issue(queue) : Stamp{};
  if (buffer->allocator == Allocator::stream_ordered && is_in_stream)
    traffic_.reuse.freed_in_stream(*buffer, free, stack);
  const uint64_t limit = session_.options.quarantine_mib * kMiB;
  std::deque<AllocationPtr>* line = nullptr;
  const bool affords_checks = buffer->allocator != Allocator::stream_ordered || affords_checks_at_free(*buffer);
  const bool lacks_room = affords_checks && is_in_stream && !session_.finds_room(queue, free, lock);
  if (lacks_room && buffer->red_zone_armed && !session_.traces_all) session_.count(Counter::checks_unfinished);
  if (!affords_checks || lacks_room) {
    buffer->red_zone_armed = false;
    lane.reset();
  }
  if (lane && buffer->judged && buffer->space == Space::device && buffer->allocated_at->origin == Origin::program &&
      buffer->bytes <= limit) {
    line = &quarantine_[{queue.backend, *lane}];
  }
  std::vector<Verification> leaving;
  while (line != nullptr && !line->empty() &&
         (line->size() >= kMaxLaneLength || quarantined_bytes_ + buffer->bytes > limit)) {
    const AllocationPtr oldest = line->front();
    line->pop_front();
    if (queue.reaches(*oldest)) add_verification(oldest, leaving);
    leave_quarantine(oldest);
    retired.to_free.push_back(oldest->address);
  }

  const bool held = line != nullptr && quarantined_bytes_ + buffer->bytes <= limit;
  std::vector<Verification> work = mark_freed(buffer, queue, stack, held ? Life::held : Life::released);
  if (held) {
    line->push_back(buffer);
    quarantined_bytes_ += buffer->bytes;
  } else {
    retired.to_free.push_back(buffer->address);
  }
  work.insert(work.end(), leaving.begin(), leaving.end());
  lock.unlock();
  retired.checks = run(queue, work);
  return retired;
}

void MemoryWatch::retire_and_hold(const AllocationPtr& buffer, Queue queue, const Stack* stack) {
  std::unique_lock lock(session_.mutex);
  std::vector<Verification> work = mark_freed(buffer, queue, stack, Life::held);
  // The device has taken the pages back, or is about to: a fill would only commit them again.
  std::erase_if(work, [](const Verification& step) { return step.job.kind == Job::Kind::fill; });
  lock.unlock();
  run(queue, work);
  session_.collect();
}

void MemoryWatch::leave_quarantine(const AllocationPtr& buffer) {
  quarantined_bytes_ -= buffer->bytes;
  buffer->life = Life::released;
}

std::vector<Address> MemoryWatch::release_quarantine(
    const std::function<bool(const Allocation&, const void* lane)>& leaves) {
  const std::lock_guard lock(session_.mutex);
  std::vector<Address> released;
  for (auto& [key, line] : quarantine_) {
    std::erase_if(line, [&, lane = key.second](const AllocationPtr& buffer) {
      if (!leaves(*buffer, lane)) return false;
      leave_quarantine(buffer);
      released.push_back(buffer->address);
      return true;
    });
  }
  std::erase_if(quarantine_, [](const auto& entry) { return entry.second.empty(); });
  return released;
}

void MemoryWatch::forget(const std::function<bool(const Allocation&)>& is_gone) {
  const std::lock_guard lock(session_.mutex);
  for (const AllocationPtr& buffer : session_.allocations.outer(is_gone)) {
    if (buffer->is_live()) {
      red_zone_footprint_ -= red_zone_footprint(buffer->bytes, buffer->red_zone);
      session_.ledger.freed(*buffer);
    }
    buffer->life = Life::released;
    session_.allocations.erase(*buffer);
  }
}

void MemoryWatch::context_ended(const Backend& backend, const Stack* stack) {
  const auto is_owned = [&](const Allocation& buffer) { return buffer.backend == &backend; };
  release_quarantine([&](const Allocation& buffer, const void* /*lane*/) { return is_owned(buffer); });
  std::unique_lock lock(session_.mutex);
  const auto is_left = [&](const Allocation& buffer) {
    return is_owned(buffer) && buffer.is_live() && buffer.may_leak && !buffer.is_in_cache;
  };
  std::ranges::move(leaks_at_reset(session_.allocations.outer(is_left)), std::back_inserter(leaks_ended_by_reset_));
  for (const AllocationPtr& buffer : session_.allocations.outer(is_owned)) {
    const Allocator kind = buffer->allocator;
    if (!buffer->is_live() || (kind != Allocator::plain && kind != Allocator::managed && kind != Allocator::pinned))
      continue;
    buffer->freed_by_reset = true;
    mark_freed(buffer, {}, stack, Life::released);
  }
  lock.unlock();
  forget([&](const Allocation& buffer) { return is_owned(buffer) && buffer.is_live(); });
}

void MemoryWatch::disown_all() {
  const std::lock_guard lock(session_.mutex);
  for (const AllocationPtr& buffer : session_.allocations.outer(&Allocation::may_leak)) buffer->may_leak = false;
  leaks_ended_by_reset_.clear();
}

void MemoryWatch::add_verification(const AllocationPtr& buffer, std::vector<Verification>& work) const {
  if (buffer->is_live() && buffer->red_zone_armed) {
    work.push_back({{Job::Kind::verify, session_.tags.red_zone, buffer->red_zone_extent()}, buffer});
  } else if (buffer->life == Life::held && buffer->freed_fill) {
    work.push_back({{Job::Kind::verify, session_.tags.freed, buffer->whole()}, buffer});
  }
}

std::shared_ptr<ScanTicket> MemoryWatch::run(Queue queue, const std::vector<Verification>& work) {
  std::shared_ptr<ScanTicket> last;
  for (size_t start = 0; start < work.size(); start += kMaxJobs) {
    const auto part = std::span(work).subspan(start, std::min<size_t>(kMaxJobs, work.size() - start));
    std::vector<Job> jobs;
    for (const Verification& step : part) jobs.push_back(step.job);
    const std::shared_ptr<ScanTicket> ticket = queue.backend->submit(queue.stream, jobs);
    if (!ticket) {
      session_.count(Counter::checks_unfinished);
      continue;
    }
    last = ticket;
    const std::lock_guard lock(session_.mutex);
    for (const auto& [job, buffer] : part) buffer->freed_fill |= job.kind == Job::Kind::fill;
    session_.pending.add(queue.backend, ticket,
                         [this, ticket, steps = std::vector(part.begin(), part.end())](bool done) {
                           for (size_t i = 0; done && i < steps.size(); ++i) {
                             const ScanCounts& damage = ticket->result(i).counts;
                             Allocation& buffer = *steps[i].buffer;
                             if (steps[i].job.kind != Job::Kind::verify || damage.found == 0) continue;
                             // Both flags are cleared when the tracer has already told this story.
                             if (steps[i].job.tag == session_.tags.freed) {
                               if (buffer.freed_fill)
                                 session_.reporter.report(freed_memory_overwritten(buffer, damage));
                             } else if (buffer.red_zone_armed) {
                               session_.reporter.report(red_zone_overwritten(buffer, damage, nullptr));
                             }
                           }
                         });
  }
  return last;
}

std::shared_ptr<ScanTicket> MemoryWatch::verify_all(Queue queue) {
  std::vector<Verification> work;
  {
    const std::lock_guard lock(session_.mutex);
    const auto reached = [&](const Allocation& buffer) { return queue.reaches(buffer); };
    for (const AllocationPtr& buffer : session_.allocations.outer(reached)) add_verification(buffer, work);
  }
  return run(queue, work);
}

void MemoryWatch::report_leaks(const std::function<bool(const Allocation&)>& held_by_global) {
  const std::lock_guard lock(session_.mutex);
  const auto leaked = [](const Allocation& buffer) {
    return buffer.is_live() && buffer.may_leak && !buffer.is_in_cache;
  };
  for (Finding& leak : std::exchange(leaks_ended_by_reset_, {})) session_.reporter.report(std::move(leak));
  for (Finding& leak : leaks_at_exit(session_.allocations.outer(leaked), held_by_global)) {
    session_.reporter.report(std::move(leak));
  }
}

}  // namespace gpucheck
