#include "engine/policy/copy_watch.hpp"

#include "engine/checks/uninit_copy.hpp"
#include "engine/probes/unwritten.hpp"

namespace gpucheck {
namespace {

// Up to here the CPU scans faster than a launch.
constexpr uint64_t kMaxCpuScanBytes = 32 << 10;
// When it stands in for the device, it holds the program up, and for a download the lock too.
constexpr uint64_t kMaxStandInScanBytes = 64 << 20;
constexpr double kCpuScanBytesPerSecond = 5e9;

constexpr uint64_t kCreditPerSite = 8192;
constexpr size_t kMaxCaptured = 4096;

Counter kind_of(const CopyPlan& plan) {
  if (plan.copy.is_memset) return Counter::memsets;
  return plan.is_upload() ? Counter::uploads : plan.is_download() ? Counter::downloads : Counter::device_copies;
}

bool reaches_our_bytes(const CopySide& side, const CopyPlace& place) {
  const Allocation* buffer = place.allocation.get();
  return buffer != nullptr &&
         (buffer->life == Life::held || (buffer->red_zone != 0 && side.extent.end() > buffer->end()));
}

}  // namespace

CopyPlace CopyWatch::place_of(const CopySide& side) {
  if (side.claim == Claim::opaque) return {};
  if (AllocationPtr buffer = session_.locate(side.extent.address)) {
    // A pool's owner may clear or copy all of it at once.
    if (buffer->allocator == Allocator::pool_block) {
      const AllocationPtr pool = session_.allocations.find_outer(side.extent.address);
      if (pool && pool->address == side.extent.address && pool->end() == side.extent.end()) buffer = pool;
    }
    const Address end = session_.usable_end(*buffer, side.extent.end());
    return {std::move(buffer), end};
  }
  const std::optional<uint64_t> heap_bytes = session_.addresses.heap_block_bytes(side.extent.address);
  if (!heap_bytes || side.extent.end() <= side.extent.address + *heap_bytes) return {};
  const std::optional<Allocation> block = session_.addresses.heap_block_around(side.extent.address);
  return block ? CopyPlace{std::make_shared<Allocation>(*block), block->end()} : CopyPlace{};
}

CopyWatch::Plan CopyWatch::plan(const Copy& copy, const Stack* stack) {
  Plan plan{copy, stack};
  if (copy.to.extent.empty()) return plan;
  plan.copy.to.extent = copy.to.extent.simplified();
  plan.copy.from.extent = copy.from.extent.simplified();
  const std::lock_guard lock(session_.mutex);
  session_.pending.judge_oldest();
  plan.to = place_of(plan.copy.to);
  plan.from = place_of(plan.copy.from);
  if (const AllocationPtr& buffer = copy.graphs_host_buffer; buffer && !buffer->is_live()) {
    (copy.to.extent.address - buffer->address < buffer->bytes ? plan.to : plan.from) = CopyPlace{buffer, buffer->end()};
  }
  if (!traffic_.flights.empty()) traffic_.flights.make_way_for(plan);
  if (auto fault =
          check_copy(plan.copy.to, plan.to, plan.copy.from, plan.from, copy.is_memset ? "memset" : "copy", stack)) {
    plan.faulty = true;
    plan.refused = reaches_our_bytes(copy.to, plan.to) || reaches_our_bytes(copy.from, plan.from);
    session_.reporter.report(std::move(*fault));
  }
  return plan;
}

bool CopyWatch::takes_turn(const Plan& plan) {
  if (plan.copy.is_emulated) return true;
  SiteTurn& turn = sites_[plan.stack];
  if (plan.has_room || plan.bytes() <= kMaxCpuScanBytes)
    return turn.take(session_.scan_budget, Budget::cost_of_job(plan.bytes()), turn.checks < kCreditPerSite);
  // A few of these would use up the credit.
  const Seconds cost{static_cast<double>(plan.bytes()) / kCpuScanBytesPerSecond};
  return plan.bytes() <= kMaxStandInScanBytes && turn.take(session_.scan_budget, cost, false);
}

void CopyWatch::before(Plan& plan) {
  if (plan.copy.to.extent.empty()) return;
  std::unique_lock lock(session_.mutex);
  traffic_.place_in_order(plan, lock);
  if (!plan.faulty && plan.from.allocation && plan.is_download()) scan_download(plan, lock);
  traffic_.before_copy(plan, lock);
  if (plan.is_timed()) plan.call.start = Clock::now();
}

void CopyWatch::scan_download(Plan& plan, std::unique_lock<std::mutex>& lock) {
  const AllocationPtr& source = plan.from.allocation;
  const Queue& queue = plan.copy.queue;
  if (!source->may_hold_poison) {
    if (source->unpoisoned) session_.count(Counter::copies_unscanned);
    suspect_if_untouched(*source);
    return;
  }
  const uint32_t generation = source->generation;
  const Job job = source->scan_of(plan.copy.from.extent);
  if (queue.reaches(*source) && (std::exchange(source->scan_is_paid, false) || takes_turn(plan))) {
    plan.scans_destination = !plan.has_room;
    if (plan.scans_destination) return;
    lock.unlock();
    plan.scan = queue.backend->submit(queue.stream, {&job, 1});
    lock.lock();
  }
  if (!plan.scan) {
    session_.count(Counter::copies_unscanned);
    return;
  }
  session_.pending.add(queue.backend, plan.scan, [=, this](bool finished) {
    if (!finished) return;
    const ScanResult& scan = plan.scan->result(0);
    judge_download(plan, scan, job.extent);
    if (scan.counts.found == 0 && job.extent.bytes() >= source->payload().bytes() && source->generation == generation) {
      source->note_no_poison();
    }
  });
}

// The download counts as unscanned until the look has been taken, which it never is if the program does not wait.
void CopyWatch::scan_destination(const Plan& plan) {
  session_.count(Counter::copies_unscanned);
  // The patterns keep their places only if both sides are aligned alike.
  const Job job = plan.from.allocation->scan_of(plan.copy.to.extent);
  if ((job.extent.address - plan.copy.from.extent.address) % (job.cast.mask != 0 ? 8 : 4) != 0) return;
  const auto look = [this, plan, job] {
    judge_download(plan, run_on_cpu(job, session_.tags), job.extent);
    --session_.sink.tally()[Counter::copies_unscanned];
  };
  if (plan.host_side_is_settled()) {
    look();
  } else {
    traffic_.flights.on_landing(plan.stamp, look);
  }
}

void CopyWatch::judge_download(const Plan& plan, const ScanResult& scan, const Extent& scanned) {
  Allocation& source = *plan.from.allocation;
  if (auto finding = check_copied_bytes("uninit-download"_check, scan, scanned, plan.copy.from.extent.address, &source,
                                        plan.stack)) {
    session_.report_poison(std::move(*finding), source);
  }
}

void CopyWatch::after(Plan& plan) {
  if (plan.copy.to.extent.empty()) return;
  if (plan.is_timed()) plan.call.end = Clock::now();
  if (plan.stopwatch) plan.stopwatch->stop();
  const Counter kind = kind_of(plan);
  if (Plan::is_on_device(plan.copy.from, plan.from) || Plan::is_on_device(plan.copy.to, plan.to)) session_.count(kind);
  {
    std::unique_lock lock(session_.mutex);
    traffic_.after_copy(plan, lock);
    if (plan.scans_destination) scan_destination(plan);
    Allocation* from = plan.from.allocation.get();
    if (from != nullptr) from->used_launch = session_.launches();
    if (Allocation* to = plan.to.allocation.get()) {
      to->used_launch = session_.launches();
      if (to->fresh) note_first_use(*to, plan.stack);
      to->note_write(plan.copy.to.extent, plan.stack);
      if (kind == Counter::uploads) ++to->uploads;
      if (kind == Counter::device_copies && from != nullptr && from->may_hold_poison && to->judged) {
        to->note_poison();
        if (from->cast_poison.is_nan || plan.bytes() == to->bytes) to->cast_poison = from->cast_poison;
        if (from->poison_moved_in) to->poison_moved_in = from->poison_moved_in;
      }
    }
  }
  if (kind == Counter::uploads && !plan.faulty && session_.options.poison) check_upload(plan);
  if (!plan.copy.blocking) return;
  if (plan.scan) session_.patience.wait_for(*plan.scan);
  session_.collect();
}

void CopyWatch::check_upload(Plan& plan) {
  const Copy& copy = plan.copy;
  const AllocationPtr& to = plan.to.allocation;
  if (to && !to->judged && plan.stack->origin == Origin::vendor) return;
  const bool on_device = to && copy.queue.reaches(*to) && !copy.is_emulated && plan.has_room;
  const bool on_cpu =
      plan.host_side_is_settled() && ((plan.bytes() <= kMaxCpuScanBytes && !plan.source_is_settled) || !on_device);

  std::unique_lock lock(session_.mutex);
  if (!(on_cpu || on_device) || !takes_turn(plan)) {
    session_.count(Counter::copies_unscanned);
    return;
  }
  lock.unlock();
  const Job job{Job::Kind::scan, 0, on_cpu ? copy.from.extent : copy.to.extent};
  if (on_cpu) {
    const ScanResult scan = run_on_cpu(job, session_.tags);
    lock.lock();
    judge_upload(plan, scan, job.extent);
    return;
  }
  plan.scan = copy.queue.backend->submit(copy.queue.stream, {&job, 1});
  if (!plan.scan) {
    session_.count(Counter::copies_unscanned);
    return;
  }
  lock.lock();
  session_.pending.add(copy.queue.backend, plan.scan, [this, plan, job](bool finished) {
    if (finished) judge_upload(plan, plan.scan->result(0), job.extent);
  });
}

void CopyWatch::judge_upload(const Plan& plan, const ScanResult& scan, const Extent& scanned) {
  if (!holds_poison(scan, scanned)) return;
  if (plan.to.allocation && plan.to.allocation->judged) plan.to.allocation->note_poison();
  if (is_struct_padding(scan, scanned)) return;
  const Address source_address = plan.copy.from.extent.address;
  const Allocation* source = plan.from.allocation.get();
  const auto heap = source == nullptr ? session_.addresses.heap_block_around(source_address) : std::nullopt;
  if (auto finding = check_copied_bytes("uninit-upload"_check, scan, scanned, source_address, heap ? &*heap : source,
                                        plan.stack)) {
    session_.reporter.report(std::move(*finding));
  }
}

AllocationPtr CopyWatch::host_buffer_of(const Copy& copy) {
  const Plan sides{.copy = copy, .to = place_of(copy.to), .from = place_of(copy.from)};
  if (!sides.is_upload() && !sides.is_download()) return nullptr;
  if (sides.host_place().space() == Space::pinned) return sides.host_place().allocation;
  const Extent& host = sides.host_extent();
  const auto block = std::make_shared<Allocation>(session_.addresses.heap_block_around(host.address)
                                                      .value_or(Allocation{.address = host.address,
                                                                           .bytes = host.end() - host.address,
                                                                           .allocator = Allocator::host_heap,
                                                                           .space = Space::pageable}));
  std::erase_if(heap_blocks_, [](const auto& known) { return known.expired(); });
  heap_blocks_.push_back(block);
  session_.addresses.watch_heap_block(block->address);
  return block;
}

void CopyWatch::captured(const Copy& copy) {
  const std::lock_guard lock(session_.mutex);
  if (captured_.size() == kMaxCaptured) captured_.clear();
  if (AllocationPtr buffer = host_buffer_of(copy))
    captured_[copy.to.extent.address ^ copy.from.extent.address] = std::move(buffer);
}

void CopyWatch::taken_by_graph(Copy& copy) {
  const std::lock_guard lock(session_.mutex);
  const auto known = captured_.extract(copy.to.extent.address ^ copy.from.extent.address);
  copy.graphs_host_buffer = known ? known.mapped() : host_buffer_of(copy);
}

void CopyWatch::heap_block_freed(const Extent& block, const Stack* stack) {
  const std::lock_guard lock(session_.mutex);
  traffic_.flights.freeing(block, false, stack);
  for (const auto& known : heap_blocks_) {
    const AllocationPtr buffer = known.lock();
    if (!buffer || !buffer->is_live() || buffer->address - block.address >= block.bytes()) continue;
    buffer->life = Life::released;
    buffer->freed_at = stack;
  }
}

}  // namespace gpucheck
