#include "engine/policy/copies.hpp"

#include <algorithm>
#include <optional>
#include <tuple>

#include "engine/policy/fill_site.hpp"

namespace gpucheck {
namespace {

using Yield = WorkQueued::Yield;

// A capture that is never instantiated must not keep its copies for ever.
constexpr size_t kMaxCaptured = 4096;

// A flag or a mailbox is no larger.
constexpr uint64_t kMaxSignalBytes = 4096;

Counter kind_of(const CopyPlan& plan) {
  if (plan.copy.is_memset) return Counter::memsets;
  return plan.is_upload() ? Counter::uploads : plan.is_download() ? Counter::downloads : Counter::device_copies;
}

bool reaches_our_bytes(const CopySide& side, const Place& place) {
  const Allocation* buffer = place.allocation.get();
  return buffer != nullptr &&
         (buffer->life == Life::held || (buffer->red_zone != 0 && side.extent.end() > buffer->end()));
}

Yield yield_of(const CopyPlan& plan) {
  if (plan.is_download()) return plan.bytes() <= CopyMeter::kSmallBytes ? Yield::small_download : Yield::anything;
  if ((plan.activity() == Activity::pageable_uploads && !plan.copy.deferred) ||
      (plan.is_upload() && plan.copy.reads_at_once))
    return Yield::pageable_upload;
  if (plan.is_upload()) return Yield::pinned_upload;
  return plan.to.space() == Space::device ? Yield::nothing : Yield::anything;
}

// Whether CUDA promises that the stream's earlier work has ended when the call returns.
bool waits_for_stream(const CopyPlan& plan) {
  const bool blocking = plan.copy.blocking && !plan.copy.is_emulated;
  if (plan.activity() == Activity::pageable_downloads) return blocking || !plan.copy.deferred;
  return blocking && (plan.is_upload() || plan.to.space() != Space::device);
}

bool rows_overlap(const Extent& a, const Extent& b) {
  if (a.address == b.address || a.address >= b.end() || b.address >= a.end()) return false;
  if (a.is_contiguous() && b.is_contiguous()) return true;
  if (a.planes != 1 || b.planes != 1 || a.pitch != b.pitch || a.pitch == 0) return false;
  // Rows of one matrix may interleave, as when one column is copied to another.
  const uint64_t shift = (std::max(a.address, b.address) - std::min(a.address, b.address)) % a.pitch;
  return shift < a.row_bytes || a.pitch - shift < a.row_bytes;
}

std::optional<CopyFault> fault_of(const CopyPlan& plan) {
  using enum CopyFault::Kind;
  for (const bool is_source : {false, true}) {
    const auto& [extent, claim] = is_source ? plan.copy.from : plan.copy.to;
    const Place& place = is_source ? plan.from : plan.to;
    const Allocation* buffer = place.allocation.get();
    if (claim == Claim::opaque) continue;
    if (buffer != nullptr && !buffer->is_live()) return {{freed, plan, is_source}};
    if (claim == Claim::host && place.space() == Space::device) return {{not_on_host, plan, is_source}};
    if (claim == Claim::device && place.space() == Space::pageable) return {{not_on_device, plan, is_source}};
    if (buffer != nullptr && buffer->is_checked && extent.end() > place.usable_end) return {{overrun, plan, is_source}};
  }
  const auto& [to, from] = std::tie(plan.copy.to, plan.copy.from);
  if (to.claim == Claim::opaque || from.claim == Claim::opaque || !rows_overlap(to.extent, from.extent))
    return std::nullopt;
  return {{overlap, plan}};
}

bool is_null(const CopySide& side) { return side.claim != Claim::opaque && side.extent.address < kNullPageBytes; }

}  // namespace

Place Copies::place_of(const CopySide& side) {
  if (side.claim == Claim::opaque) return {};
  if (AllocationPtr buffer = model.locate(side.extent.address)) {
    // A pool's owner may clear or copy all of it at once.
    if (buffer->allocator == Allocator::pool_block) {
      const AllocationPtr pool = model.allocations.find_outer(side.extent.address);
      if (pool && pool->address == side.extent.address && pool->end() == side.extent.end()) buffer = pool;
    }
    const Address end = model.usable_end(*buffer, side.extent.end());
    return {std::move(buffer), end};
  }
  const std::optional<uint64_t> heap_bytes = model.addresses.heap_block_bytes(side.extent.address);
  if (!heap_bytes || side.extent.end() <= side.extent.address + *heap_bytes) return {};
  const std::optional<Allocation> block = model.addresses.heap_block_around(side.extent.address);
  return block ? Place{std::make_shared<Allocation>(*block), block->end()} : Place{};
}

void Copies::plan(CopyPlan& plan) {
  Copy& copy = plan.copy;
  copy.to.extent = copy.to.extent.simplified();
  copy.from.extent = copy.from.extent.simplified();
  probes.pending.collect_oldest();
  plan.to = place_of(copy.to);
  plan.from = place_of(copy.from);
  if (const AllocationPtr& buffer = copy.graphs_host_buffer; buffer && !buffer->is_live()) {
    (copy.to.extent.address - buffer->address < buffer->bytes ? plan.to : plan.from) = Place{buffer, buffer->end()};
  }
  flights_.make_way_for(plan);
  if (std::optional<CopyFault> fault = fault_of(plan)) {
    plan.faulty = true;
    plan.refused = reaches_our_bytes(copy.to, plan.to) || reaches_our_bytes(copy.from, plan.from);
    events.publish(*fault);
  }
  if (copy.in_graph || copy.is_emulated) return;
  if (is_null(copy.to) || is_null(copy.from)) events.publish(Aftermath{Aftermath::Kind::null_used});
  if (plan.is_download()) events.publish(Aftermath{Aftermath::Kind::results_fetched});
}

void Copies::begin(CopyPlan& plan) {
  const Queue& queue = plan.copy.queue;
  plan.stamp = model.order.issue(queue);
  for (const Allocation* buffer : {plan.to.allocation.get(), plan.from.allocation.get()}) {
    if (buffer == nullptr) continue;
    streams_.await_fill(*buffer, queue, plan.stamp);
    plan.may_signal_kernel |= !plan.copy.is_emulated && plan.bytes() <= kMaxSignalBytes &&
                              model.unfinished_use(*buffer, plan.stamp.stream) != nullptr;
  }
  if (plan.may_signal_kernel && !plan.is_download()) model.room.kernel_was_signalled();
  // Another thread may be polling what is written, and act on it before this call returns.
  if (plan.to.space() == Space::pinned && !plan.is_download()) flights_.host_is_shared_with(plan.stamp);

  // The CPU can stand in for most scans, so it is worth asking the device only when none may be lost.
  if (!plan.may_signal_kernel && lock_free.traces_all)
    return find_room(queue, plan.stamp, [this, &plan](bool has_room) { start_probes(plan, has_room); });
  start_probes(plan, !plan.may_signal_kernel && model.room.is_certain(model.order, *queue.backend, plan.stamp));
}

void Copies::start_probes(CopyPlan& plan, bool has_room) {
  plan.has_room = has_room;
  if (!plan.faulty && plan.from.allocation && plan.is_download()) scans_.scan_download(plan);
  events.publish(CopyBegins{plan});
  if (plan.copy.is_memset) return;
  CopyMeter& meter = costs.meter(plan.activity(), plan.stack, plan.bytes());
  meter.read_stopwatch();
  if (!plan.copy.deferred && meter.wants_sample(plan.bytes())) probes.start_stopwatch(plan.copy.queue, plan.stopwatch);
}

void Copies::queued(CopyPlan& plan) {
  const Copy& copy = plan.copy;
  const Activity kind = plan.activity();
  const bool waits = waits_for_stream(plan);
  if (CopyPlan::is_on_device(copy.from, plan.from) || CopyPlan::is_on_device(copy.to, plan.to))
    reporter.count(kind_of(plan));
  events.publish(WorkQueued{plan.stamp, yield_of(plan), plan.call.length()});
  if (!copy.is_memset) {
    const bool holds_host = waits || kind == Activity::pageable_uploads || plan.bytes() <= CopyMeter::kSmallBytes;
    costs.meter(kind, plan.stack, plan.bytes())
        .add(plan.bytes(), plan.call.length(), holds_host, std::move(plan.stopwatch));
    costs.copied(kind, plan.stack, plan.bytes(), plan.call);
  }
  if (waits) {
    events.publish(
        Waited{Waited::Kind::copy, copy.queue, plan.stack, {plan.call.end, plan.call.end}, copy.is_emulated});
    if (kind == Activity::pageable_uploads && plan.to.space() == Space::device)
      plan.lands = streams_.upload_lands(copy.queue);
  } else if (plan.crosses() && plan.host_place().space() == Space::pinned && !copy.is_emulated &&
             !(plan.is_upload() && copy.reads_at_once)) {
    flights_.begin(plan);
  }
  if (plan.from.allocation)
    streams_.used({*plan.from.allocation, plan.stamp, plan.stack, true, false, true, false, false, &copy.from.extent});
  if (plan.to.allocation)
    streams_.used(
        {*plan.to.allocation, plan.stamp, plan.stack, false, true, true, false, !copy.in_graph, &copy.to.extent});
  events.publish(CopyQueued{plan});
  summary_.save_if_due(plan.call.end);

  if (plan.scans_destination) scans_.scan_destination(plan);
  note_sides(plan);
  if (kind_of(plan) == Counter::uploads && !plan.faulty) scans_.scan_upload(plan);
  if (!copy.blocking) return;
  probes.then([this, &plan] {
    if (plan.scan) probes.wait_for(plan.scan);
    probes.then([this] { probes.pending.collect(); });
  });
}

void Copies::note_sides(const CopyPlan& plan) {
  Allocation *from = plan.from.allocation.get(), *to = plan.to.allocation.get();
  if (from != nullptr) from->used_launch = reporter.launches();
  if (to == nullptr) return;
  to->used_launch = reporter.launches();
  if (to->contents.is_fresh()) note_first_use(*to, plan.stack);
  Rewritten rewritten{*to, to->note_write(plan.copy.to.extent, plan.stack)};
  if (kind_of(plan) == Counter::uploads) ++to->uploads;
  if (kind_of(plan) == Counter::device_copies && from != nullptr && from->contents.may_hold_poison() &&
      to->is_checked) {
    to->contents.poison_moved_in();
    if (from->contents.cast.is_nan || plan.bytes() == to->bytes) to->contents.cast = from->contents.cast;
    rewritten.poison_from = from;
  }
  events.publish(rewritten);
}

void Copies::emulated_copy_ended(CopyPlan& plan) {
  costs.meter(plan.activity(), plan.stack, plan.bytes()).extend_last(plan.call.length());
  if (plan.crosses() && plan.host_place().space() == Space::pinned) flights_.begin(plan);
}

AllocationPtr Copies::host_buffer_of(const Copy& copy) {
  const CopyPlan sides{.copy = copy, .to = place_of(copy.to), .from = place_of(copy.from)};
  if (!sides.crosses()) return nullptr;
  if (sides.host_place().space() == Space::pinned) return sides.host_place().allocation;
  const Extent& host = sides.host_extent();
  const auto block = std::make_shared<Allocation>(model.addresses.heap_block_around(host.address)
                                                      .value_or(Allocation{.address = host.address,
                                                                           .bytes = host.end() - host.address,
                                                                           .allocator = Allocator::host_heap,
                                                                           .space = Space::pageable}));
  std::erase_if(heap_blocks_, [](const auto& known) { return known.expired(); });
  heap_blocks_.push_back(block);
  model.addresses.watch_heap_block(block->address);
  return block;
}

void Copies::on(GraphTakesCopy& taken) {
  const Address key = taken.copy.to.extent.address ^ taken.copy.from.extent.address;
  const auto known = captured_.extract(key);
  taken.copy.graphs_host_buffer = known && !taken.is_capture ? known.mapped() : host_buffer_of(taken.copy);
  if (!taken.is_capture || !taken.copy.graphs_host_buffer) return;
  if (captured_.size() == kMaxCaptured) captured_.clear();
  captured_[key] = taken.copy.graphs_host_buffer;
}

void Copies::on(const HeapBlockFreed& freed) {
  for (const auto& known : heap_blocks_) {
    const AllocationPtr buffer = known.lock();
    if (!buffer || !buffer->is_live() || buffer->address - freed.block.address >= freed.block.bytes()) continue;
    buffer->life = Life::released;
    buffer->freed_at = freed.stack;
  }
}

}  // namespace gpucheck
