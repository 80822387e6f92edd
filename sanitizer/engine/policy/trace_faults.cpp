#include "engine/policy/trace_faults.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>

namespace gpucheck {
namespace {

// Further from a block or a variable than this, an access is likelier meant for its neighbour.
constexpr uint64_t kNearBytes = 4096;

uint64_t distance(const Allocation& buffer, Address address) {
  return address < buffer.address ? buffer.address - address : address < buffer.end() ? 0 : address - buffer.end();
}

class HitReader {
 public:
  HitReader(Model& model, const Trace& launch, const TraceResult& trace, LaunchEnd end)
      : model(model), launch_(launch), trace_(trace), end_(end) {}

  std::optional<TracedAccess> fault_of(const TraceHit& hit) const {
    switch (hit.kind) {
      case HitKind::outside: return fault_outside(hit);
      case HitKind::overrun: return fault_overrun(hit);
      case HitKind::freed:
        return {{Fault::freed, hit, launch_.buffers[hit.region], hit.lowest, hit.highest + hit.size}};
      case HitKind::misaligned:
        if (end_ != LaunchEnd::misaligned_address) return std::nullopt;
        return {{Fault::misaligned, hit, hit.region < launch_.buffers.size() ? launch_.buffers[hit.region] : nullptr}};
      case HitKind::local_outside: return {{Fault::local, hit}};
      case HitKind::heap_access: return fault_in_heap(hit);
      case HitKind::heap_free: return {{Fault::heap_free, hit, model.allocations.find(hit.address)}};
      default: return fault_poison(hit);
    }
  }

  // Says what can be said about the access that ended the launch.
  TracedAccess wild_access(const TraceHit& hit, const Tags& tags) const {
    const AllocationPtr nearest = nearest_operand(hit.address);
    if (!nearest || hit.address < kNullPageBytes || tags.is_unwritten(static_cast<uint32_t>(hit.address >> 32)))
      return {Fault::wild_pointer, hit};
    return out_of_bounds(hit, nearest, hit.address, hit.address + hit.size);
  }

 private:
  static TracedAccess out_of_bounds(const TraceHit& hit, const AllocationPtr& buffer, Address first, Address end) {
    return {Fault::out_of_bounds, hit, buffer, first, end};
  }

  AllocationPtr nearest_operand(Address address) const {
    AllocationPtr nearest;
    for (const LaunchOperand& each : launch_.operands) {
      const AllocationPtr& operand = each.buffer;
      if (!operand->is_checked || operand->is_pool) continue;
      if (!nearest || distance(*operand, address) < distance(*nearest, address)) nearest = operand;
    }
    return nearest;
  }

  // Libraries load the aligned vector that holds the last element, which cannot fault, and mask the rest.
  bool is_masked_tail(const TraceHit& hit, const Allocation& buffer) const {
    if (hit.writes || hit.lowest < buffer.address) return false;
    if (hit.may_stop_short && hit.highest < buffer.end()) return true;
    return launch_.library_kernel && hit.highest + hit.size <= round_up(buffer.end(), kChunkBytes);
  }

  // An atomic on a byte or a half loads and swaps its whole word, which leaves the other bytes as they were.
  bool is_narrow_atomic(const TraceHit& hit, const Allocation& buffer) const {
    const auto swaps_word = [&](const TraceHit& each) {
      return each.reads && each.writes && each.size == 4 && each.address == hit.address;
    };
    return hit.reads && hit.size == 4 && hit.lowest >= buffer.address && hit.highest < buffer.end() &&
           std::ranges::any_of(trace_.hits, swaps_word);
  }

  std::optional<TracedAccess> fault_overrun(const TraceHit& hit) const {
    const AllocationPtr& owner = launch_.buffers[hit.region];
    if (!owner->is_checked || is_masked_tail(hit, *owner) || is_narrow_atomic(hit, *owner)) return std::nullopt;
    // An underrun lands in the red zone of whichever buffer lies before.
    const AllocationPtr nearest = nearest_operand(hit.address);
    const bool is_underrun = nearest && distance(*nearest, hit.address) < distance(*owner, hit.address);
    if (hit.writes) owner->armed.red_zone = false;
    if (is_underrun) return out_of_bounds(hit, nearest, hit.address, hit.address + hit.size);
    const bool one_buffer = hit.lowest >= owner->address && hit.highest < owner->red_zone_end();
    return out_of_bounds(hit, owner, one_buffer ? hit.lowest : hit.address,
                         (one_buffer ? hit.highest : hit.address) + hit.size);
  }

  std::optional<TracedAccess> fault_in_heap(const TraceHit& hit) const {
    const bool begins_inside = hit.address - hit.heap.begin < hit.heap.bytes;
    if (begins_inside && hit.heap.is_freed) return {{Fault::heap_freed, hit}};
    if (begins_inside && launch_.library_kernel && !hit.writes) return std::nullopt;  // a masked tail
    return {{Fault::heap_overrun, hit}};
  }

  std::optional<TracedAccess> fault_outside(const TraceHit& hit) const {
    for (const Address address : {hit.address, hit.highest, hit.lowest}) {
      if (auto fault = fault_outside_at(hit, address)) return fault;
    }
    return std::nullopt;
  }

  // Most such accesses are sound: `__device__` variables, the device's heap, imports and the driver's own buffers.
  std::optional<TracedAccess> fault_outside_at(const TraceHit& hit, Address address) const {
    const AllocationPtr there = model.locate(address);
    if (there && !there->is_live() && there->freed_launch < launch_.number && was_given(*there)) {
      return {{Fault::freed, hit, there, address, address + hit.size}};
    }
    const bool is_gap_in_pool = there && there->is_pool && !there->has_graph_blocks;
    if (there && !is_gap_in_pool) return std::nullopt;

    if (!there && (end_ == LaunchEnd::bad_address || launch_.device_reads_pageable) &&
        model.addresses.is_host_memory(address)) {
      const std::optional<Allocation> block = model.addresses.heap_block_around(address);
      return {{Fault::host_memory, hit, block ? std::make_shared<Allocation>(*block) : nullptr, address}};
    }
    if (end_ != LaunchEnd::finished) return std::nullopt;

    const AllocationPtr nearest = nearest_operand(address);
    if (nearest && nearest->allocator != Allocator::symbol && distance(*nearest, address) < kDevicePageBytes &&
        shares_page(*nearest, address) && (!is_gap_in_pool || distance(*nearest, address) < kNearBytes)) {
      if (is_masked_tail(hit, *nearest)) return std::nullopt;
      return out_of_bounds(hit, nearest, address, address + hit.size);
    }
    // An instruction that carries on past the end of a `__device__` array. Its accesses inside count only if the array
    // was not known before the launch.
    AllocationPtr start = address == hit.highest && !there ? model.locate(hit.lowest) : nullptr;
    if (!start && address == hit.highest && !there) start = model.locate(hit.lowest - 1);
    if (start && start->allocator == Allocator::symbol && distance(*start, address) < kNearBytes) {
      return out_of_bounds(hit, start, start->end(), address + hit.size);
    }
    return std::nullopt;
  }

  // The driver may since have taken the address for itself, so it takes a pointer or a crash to be sure.
  bool was_given(const Allocation& freed) const {
    return end_ == LaunchEnd::bad_address || freed.allocator == Allocator::stream_ordered ||
           std::ranges::any_of(launch_.operands,
                               [&](const LaunchOperand& operand) { return operand.buffer.get() == &freed; });
  }

  static bool shares_page(const Allocation& buffer, Address address) {
    const uint64_t page = address / kDevicePageBytes;
    return page == buffer.address / kDevicePageBytes || page == (buffer.end() - 1) / kDevicePageBytes;
  }

  std::optional<TracedAccess> fault_poison(const TraceHit& hit) const {
    const AllocationPtr& buffer = launch_.buffers[hit.region];
    const bool finished = end_ == LaunchEnd::finished;
    const bool wrote = finished && was_written(trace_.regions[hit.region]);
    // The launch may itself have written the ordinary number that a cast had made of poison.
    if (wrote && trace_.regions[hit.region].cast.mask != 0 && !trace_.regions[hit.region].cast.is_nan)
      return std::nullopt;
    // Another process, or a graph's own copy, may have filled part of a buffer that looks untouched.
    const bool was_empty =
        launch_.was_fresh[hit.region] && hit.kind == HitKind::poison_wide && hit.lowest == buffer->address;
    const bool is_scratch = launch_.stack->is_stock() && buffer->allocated_at != nullptr &&
                            in_same_library_call(*buffer->allocated_at, *launch_.stack);
    const PoisonUse use =
        use_of_poison({hit, trace_.evidence, finished, was_empty, wrote, launch_.library_kernel, is_scratch,
                       launch_.request.is_cast, launch_.sees_staging && !launch_.ticket->lacks_staging});
    if (use == PoisonUse::harmless || buffer->contents.reported_launch == launch_.number) return std::nullopt;

    const bool one_buffer = hit.lowest >= buffer->address && hit.highest < buffer->end();
    return {{Fault::poison, hit, buffer, one_buffer ? hit.lowest : hit.address,
             (one_buffer ? hit.highest : hit.address) + hit.size, use, wrote}};
  }

  Model& model;
  const Trace& launch_;
  const TraceResult& trace_;
  LaunchEnd end_;
};

// A finding has room for a second place in the same code only.
void add_place_of_block(const TraceTicket& ticket, const HeapBlock& block, KernelPlace& kernel) {
  const KernelPlace place = ticket.locate(block.pc);
  if (place.cubin != kernel.cubin) return;
  kernel.raced_function = place.function;
  kernel.raced_offset = place.offset;
  kernel.raced_as = block.is_freed ? "freed_at" : "allocated_at";
}

}  // namespace

std::vector<TracedAccess> faults_in(const Trace& trace, const TraceResult& result, LaunchEnd end, Model& model,
                                    const Tags& tags) {
  const HitReader reader(model, trace, result, end);
  std::vector<TracedAccess> faults;
  const auto add = [&](TracedAccess access) {
    const TraceHit& hit = access.hit;
    access.stack = trace.stack;
    access.launch = trace.number;
    access.device_reads_pageable = trace.device_reads_pageable;
    access.kernel = trace.ticket->locate(hit.pc);
    access.heap = trace.ticket->heap;
    access.kernel.block = std::to_array(hit.block);
    access.kernel.thread = std::to_array(hit.thread);
    for (const auto& [name, stack] : trace.capture_sites) {
      if (name == access.kernel.name) access.captured_at = stack;
    }
    if (hit.region < trace.buffers.size() && trace.buffers[hit.region] == access.buffer)
      access.written_at = trace.written_at[hit.region];
    // An unrolled loop makes the same mistake in many instructions.
    const auto kind_of = [](const TracedAccess& each) {
      return std::tuple(each.fault, each.fault != Fault::host_memory ? each.buffer.get() : nullptr, each.use,
                        std::string_view(each.kernel.name), each.is_stray_write(), each.hit.heap.pc);
    };
    if (std::ranges::count(faults, kind_of(access), kind_of) != 0) return;
    if (hit.heap.pc != 0) add_place_of_block(*trace.ticket, hit.heap, access.kernel);
    faults.push_back(std::move(access));
  };

  const TraceHit* unexplained = nullptr;
  for (const TraceHit& hit : result.hits) {
    if (std::optional<TracedAccess> access = reader.fault_of(hit)) {
      add(std::move(*access));
    } else if (hit.kind == HitKind::outside) {
      unexplained = &hit;
    }
  }
  if (end == LaunchEnd::bad_address && faults.empty() && unexplained != nullptr)
    add(reader.wild_access(*unexplained, tags));
  return faults;
}

}  // namespace gpucheck
