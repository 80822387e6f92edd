#include "engine/checks/kernel_access.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/checks/host_pointer.hpp"
#include "engine/probes/poison_read.hpp"

namespace gpucheck {
namespace {

constexpr uint64_t kNearBytes = 4096;
constexpr uint64_t kNullPageBytes = 1 << 20;

std::string_view verb_of(const TraceHit& hit) { return !hit.writes ? "read" : hit.reads ? "updated" : "wrote"; }

uint64_t distance(const Allocation& buffer, Address address) {
  return address < buffer.address ? buffer.address - address : address < buffer.end() ? 0 : address - buffer.end();
}

bool is_from_python(const Allocation& buffer) {
  return buffer.allocated_at != nullptr && std::ranges::any_of(buffer.allocated_at->frames, &Frame::source);
}

class Judge {
 public:
  Judge(Session& session, const TracedLaunch& launch, const TraceResult& trace, LaunchEnd end)
      : session_(session), launch_(launch), trace_(trace), end_(end) {}

  std::optional<AccessFault> judge(const TraceHit& hit) const {
    switch (hit.kind) {
      case HitKind::outside: return judge_outside(hit);
      case HitKind::overrun: return judge_overrun(hit);
      case HitKind::freed: return use_after_free(hit, launch_.buffers[hit.region], hit.lowest, hit.highest + hit.size);
      case HitKind::misaligned: return judge_misaligned(hit);
      default: return judge_poison(hit);
    }
  }

  // Says what can be said about the access that ended the launch.
  AccessFault wild_access(const TraceHit& hit) const {
    const AllocationPtr nearest = nearest_operand(hit.address);
    const bool is_poison = session_.tags.is_unwritten(static_cast<uint32_t>(hit.address >> 32));
    if (nearest && hit.address >= kNullPageBytes && !is_poison) {
      return out_of_bounds(hit, nearest, hit.address, hit.address + hit.size);
    }
    const std::string_view pointer = is_poison                      ? "a pointer that was never written"
                                     : hit.address < kNullPageBytes ? "a null pointer"
                                                                    : "a pointer to no allocation";
    return {Finding("out-of-bounds"_check, launch_.stack,
                    fmt::format("a kernel {} {} through {} ({:#x})", verb_of(hit), count_of(hit.size, "byte"), pointer,
                                hit.address),
                    "check that the pointer was set, and that its allocation succeeded."),
            hit};
  }

 private:
  AccessFault out_of_bounds(const TraceHit& hit, const AllocationPtr& buffer, Address first, Address end) const {
    const bool before = first < buffer->address;
    Finding finding("out-of-bounds"_check, launch_.stack,
                    fmt::format("a kernel {} {} {} of a buffer", verb_of(hit), count_of(hit.size, "byte"),
                                before ? "before the start" : "past the end"),
                    "check the index against the buffer's size, also in the threads of the last block.");
    finding.about(*buffer, before ? first : std::max(first, buffer->end()), end).freed_at = nullptr;
    return {finding, hit, buffer};
  }

  AccessFault use_after_free(const TraceHit& hit, const AllocationPtr& buffer, Address first, Address end) const {
    Finding finding("use-after-free"_check, launch_.stack,
                    fmt::format("a kernel {} memory that was freed", verb_of(hit)),
                    "keep the buffer until its last use. A graph keeps the addresses that it was built with.");
    return {finding.about(*buffer, first, std::min(end, buffer->end())), hit, buffer};
  }

  std::optional<AccessFault> judge_misaligned(const TraceHit& hit) const {
    if (end_ != LaunchEnd::misaligned_address) return std::nullopt;
    Finding finding("cuda-error"_check, launch_.stack,
                    fmt::format("a kernel {} {} at a misaligned address ({:#x})", verb_of(hit),
                                count_of(hit.size, "byte"), hit.address),
                    "keep each value at a multiple of its size: pad the layout, or move it with memcpy.");
    finding.notes.emplace_back("The kernel failed with CUDA_ERROR_MISALIGNED_ADDRESS, and so will every later call.");
    const AllocationPtr buffer = hit.region < launch_.buffers.size() ? launch_.buffers[hit.region] : nullptr;
    if (buffer) finding.about(*buffer, hit.address, hit.address + hit.size);
    return AccessFault{finding, hit, buffer};
  }

  AllocationPtr nearest_operand(Address address) const {
    AllocationPtr nearest;
    for (const AllocationPtr& operand : launch_.operands) {
      if (!operand->judged || operand->is_pool) continue;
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

  // An atomic on a byte or a half is made of one on its whole word, which leaves the other bytes as they were.
  static bool is_narrow_atomic(const TraceHit& hit, const Allocation& buffer) {
    return hit.reads && hit.writes && hit.size == 4 && hit.lowest >= buffer.address && hit.highest < buffer.end();
  }

  std::optional<AccessFault> judge_overrun(const TraceHit& hit) const {
    const AllocationPtr& owner = launch_.buffers[hit.region];
    if (!owner->judged || is_masked_tail(hit, *owner) || is_narrow_atomic(hit, *owner)) return std::nullopt;
    // An underrun lands in the red zone of whichever buffer lies before.
    const AllocationPtr nearest = nearest_operand(hit.address);
    const bool is_underrun = nearest && distance(*nearest, hit.address) < distance(*owner, hit.address);
    if (hit.writes) owner->red_zone_armed = false;
    if (is_underrun) return out_of_bounds(hit, nearest, hit.address, hit.address + hit.size);
    const bool one_buffer = hit.lowest >= owner->address && hit.highest < owner->red_zone_end();
    return out_of_bounds(hit, owner, one_buffer ? hit.lowest : hit.address,
                         (one_buffer ? hit.highest : hit.address) + hit.size);
  }

  std::optional<AccessFault> judge_outside(const TraceHit& hit) const {
    for (const Address address : {hit.address, hit.highest, hit.lowest}) {
      if (auto fault = judge_outside_at(hit, address)) return fault;
    }
    return std::nullopt;
  }

  // Most such accesses are sound: `__device__` variables, the device's heap, imports and the driver's own buffers.
  std::optional<AccessFault> judge_outside_at(const TraceHit& hit, Address address) const {
    const AllocationPtr there = session_.locate(address);
    if (there && !there->is_live() && there->freed_launch < launch_.number && was_given(*there)) {
      return use_after_free(hit, there, address, address + hit.size);
    }
    const bool is_gap_in_pool = there && there->is_pool && !there->has_graph_blocks;
    if (there && !is_gap_in_pool) return std::nullopt;

    if (!there && (end_ == LaunchEnd::bad_address || launch_.device_reads_pageable) &&
        session_.addresses.is_host_memory(address)) {
      const std::optional<Allocation> block = session_.addresses.heap_block_around(address);
      return AccessFault{host_pointer(fmt::format("a kernel {} pageable host memory ({:#x})", verb_of(hit), address),
                                      block ? &*block : nullptr, launch_.device_reads_pageable, launch_.stack),
                         hit};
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
    AllocationPtr start = address == hit.highest && !there ? session_.locate(hit.lowest) : nullptr;
    if (!start && address == hit.highest && !there) start = session_.locate(hit.lowest - 1);
    if (start && start->allocator == Allocator::symbol && distance(*start, address) < kNearBytes) {
      return out_of_bounds(hit, start, start->end(), address + hit.size);
    }
    return std::nullopt;
  }

  // The driver may since have taken the address for itself, so it takes a pointer or a crash to be sure.
  bool was_given(const Allocation& freed) const {
    return end_ == LaunchEnd::bad_address || freed.allocator == Allocator::stream_ordered ||
           std::ranges::any_of(launch_.operands, [&](const AllocationPtr& operand) { return operand.get() == &freed; });
  }

  static bool shares_page(const Allocation& buffer, Address address) {
    const uint64_t page = address / kDevicePageBytes;
    return page == buffer.address / kDevicePageBytes || page == (buffer.end() - 1) / kDevicePageBytes;
  }

  std::optional<AccessFault> judge_poison(const TraceHit& hit) const {
    const AllocationPtr& buffer = launch_.buffers[hit.region];
    const bool finished = end_ == LaunchEnd::finished;
    const bool wrote = finished && (trace_.regions[hit.region].flags & TraceRegion::kWritten) != 0;
    // The launch may itself have written the ordinary number that a cast had made of poison.
    if (wrote && trace_.regions[hit.region].cast.mask != 0 && !trace_.regions[hit.region].cast.is_nan)
      return std::nullopt;
    // Another process, or a graph's own copy, may have filled part of a buffer that looks untouched.
    const bool was_empty =
        launch_.was_fresh[hit.region] && hit.kind == HitKind::poison_wide && hit.lowest == buffer->address;
    const bool is_scratch = launch_.stack->is_stock() && buffer->allocated_at != nullptr &&
                            in_same_library_call(*buffer->allocated_at, *launch_.stack);
    const PoisonUse use = judge_poison_read({hit, trace_.evidence, finished, was_empty, wrote, launch_.library_kernel,
                                             is_scratch, launch_.is_cast, launch_.sees_staging});
    if (use == PoisonUse::harmless || buffer->reported_launch == launch_.number) return std::nullopt;

    Finding finding("uninit-read"_check, launch_.stack,
                    buffer->name.empty() ? fmt::format("a kernel {} memory that was never written", verb_of(hit))
                                         : fmt::format("`{}` was read by a kernel before it was written", buffer->name),
                    is_from_python(*buffer) ? "write the whole array first, or make it with zeros rather than empty."
                    : wrote ? "clear the buffer before a kernel adds to it; cudaMemset counts bytes, not elements."
                            : "write or upload the whole buffer before this launch, or allocate it zeroed.");
    const bool one_buffer = hit.lowest >= buffer->address && hit.highest < buffer->end();
    finding.about(*buffer, one_buffer ? hit.lowest : hit.address, (one_buffer ? hit.highest : hit.address) + hit.size);
    finding.freed_at = nullptr;
    return AccessFault{finding, hit, buffer, use};
  }

  Session& session_;
  const TracedLaunch& launch_;
  const TraceResult& trace_;
  LaunchEnd end_;
};

}  // namespace

std::vector<AccessFault> check_kernel_accesses(Session& session, const TracedLaunch& launch, const TraceTicket& ticket,
                                               const TraceResult& trace, LaunchEnd end) {
  const Judge judge(session, launch, trace, end);
  std::vector<AccessFault> faults;
  const auto add = [&](AccessFault fault) {
    fault.finding.launch = launch.number;
    KernelPlace& kernel = fault.finding.kernel.emplace(ticket.locate(fault.hit.pc));
    kernel.block = std::to_array(fault.hit.block);
    kernel.thread = std::to_array(fault.hit.thread);
    kernel.strays_by_write = fault.hit.writes && fault.finding.check != "uninit-read"_check;
    // An unrolled loop makes the same mistake in many instructions.
    const auto kind_of = [](const AccessFault& each) {
      return std::tie(each.finding.check, each.buffer, each.use, each.finding.kernel->name,
                      each.finding.kernel->strays_by_write);
    };
    if (std::ranges::none_of(faults, [&](const AccessFault& earlier) { return kind_of(earlier) == kind_of(fault); })) {
      faults.push_back(std::move(fault));
    }
  };
  const TraceHit* unexplained = nullptr;
  for (const TraceHit& hit : trace.hits) {
    if (std::optional<AccessFault> fault = judge.judge(hit)) {
      add(std::move(*fault));
    } else if (hit.kind == HitKind::outside) {
      unexplained = &hit;
    }
  }
  if (end == LaunchEnd::bad_address && faults.empty() && unexplained != nullptr) {
    add(judge.wild_access(*unexplained));
  }
  return faults;
}

}  // namespace gpucheck
