// How a traced kernel follows malloc and free, and checks its uses of the heap. It also compiles for the CPU, for the
// tests.
#pragma once

#include "engine/probes/inside_hits.hpp"
#include "engine/probes/trace_access.hpp"

namespace gpucheck::trace {

#ifdef __CUDA_ARCH__
__device__ __forceinline__ void fence_device() { __threadfence(); }
#else
inline void fence_device() {}
#endif

class Heap {
 public:
  GPUCHECK_HOST_DEVICE explicit Heap(TraceData& data) : data_(data), view_(data.settings.heap) {}

  // After the malloc.
  GPUCHECK_HOST_DEVICE void allocated(uint64_t pc, Address begin, uint64_t bytes) const {
    if (begin == 0) return;
    if (bytes > HeapCell::kLargestBlock) return inside::put(&counts().is_given_up, 1U);
    const uint32_t site = site_of(pc);
    add(&counts().sites[site].made, 1);
    add(&counts().sites[site].live_bytes, bytes);
    mark(begin, {.block_bytes = bytes, .is_known = 1, .site = site});
  }

  // Before the free, so no other thread can yet have been given the block.
  GPUCHECK_HOST_DEVICE void freeing(uint64_t pc, Address begin) const {
    if (begin == 0) return;
    const Access access{pc, begin, 0, false, true, nullptr};
    HeapCell cell = cell_at(begin);
    if (cell.is_known && !cell.is_freed && cell.index == 0 && begin % HeapCell::kBytes == 0) {
      HeapCell freed = cell;
      freed.is_freed = 1, freed.site = site_of(pc);
      // Of threads that free one block at once, one succeeds.
      if (inside::replace(place_of(begin), inside::recast<uint64_t>(cell), inside::recast<uint64_t>(freed))) {
        add(&counts().sites[cell.site].freed, 1);
        add(&counts().sites[cell.site].live_bytes, 0 - uint64_t{cell.block_bytes});
        return mark(begin, freed);
      }
    }
    const bool knows_all = view_.knows_all_blocks && current(&counts().has_gaps) == 0;
    if (cell.is_known || knows_all || find_region(data_, access) != kNoRegion) report(access, HitKind::heap_free);
  }

  GPUCHECK_HOST_DEVICE void check(const Access& access) const {
    const Address last = access.address + access.size - 1;
    if (place_of(last) == nullptr) return;
    const HeapCell cell = cell_at(last);
    if (!cell.is_known && !view_.knows_all_blocks) return;
    if (cell.is_known && !cell.is_freed) {
      const Address end = begin_of(cell, last) + cell.block_bytes;
      // An atomic on a byte loads and swaps its whole word, and older tools do not say which lanes of a load go unused.
      const bool hides_lanes = !access.writes && (data_.settings.may_widen_unmarked || access.used_bytes == 0);
      const bool may_be_widened = access.size > sizeof(uint32_t)
                                      ? hides_lanes
                                      : access.is_atomic || (access.size == sizeof(uint32_t) && !access.writes);
      if ((may_be_widened ? access.address : last) < end) return;
    }
    report(access, HitKind::heap_access);
  }

 private:
  // The allocator's own bytes before each block, and how far from one a stray access is still put down to it.
  static constexpr uint32_t kHeaderCells = 2, kNearCells = 256;

  GPUCHECK_HOST_DEVICE HeapCounts& counts() const { return view_.table->counts; }

  GPUCHECK_HOST_DEVICE static Address begin_of(HeapCell cell, Address address) {
    return (address / HeapCell::kBytes - cell.index) * HeapCell::kBytes;
  }

  // Null for a page that is not known to be the heap's.
  GPUCHECK_HOST_DEVICE uint64_t* place_of(Address address, bool is_in_heap = false) const {
    const uint64_t page = address / HeapTable::kPageBytes;
    const uint32_t slot = static_cast<uint32_t>(page) % view_.pages;
    uint64_t owner = current(&view_.table->page_numbers[slot]);
    if (owner == 0 && is_in_heap) owner = claim(&view_.table->page_numbers[slot], page);
    if (owner == 0 ? !is_in_heap : owner != page) return nullptr;
    return reinterpret_cast<uint64_t*>(view_.table + 1) + slot * HeapTable::kCellsPerPage +
           address % HeapTable::kPageBytes / HeapCell::kBytes;
  }

  GPUCHECK_HOST_DEVICE HeapCell cell_at(Address address) const {
    const uint64_t* place = place_of(address);
    return inside::recast<HeapCell>(place != nullptr ? current(place) : uint64_t{0});
  }

  GPUCHECK_HOST_DEVICE void mark(Address begin, HeapCell cell) const {
    const uint32_t cells = cell.block_bytes == 0 ? 1 : (cell.block_bytes + HeapCell::kBytes - 1) / HeapCell::kBytes;
    if (data_.settings.counts_work)
      add(&data_.work.counters[cell.site % TraceWork::kCounters].accesses, cells / 32 + 1);
    for (uint32_t index = 0; index < cells;) {
      const Address address = begin + uint64_t{index} * HeapCell::kBytes;
      const auto in_page =
          static_cast<uint32_t>(HeapTable::kCellsPerPage - address % HeapTable::kPageBytes / HeapCell::kBytes);
      const uint32_t end = index + in_page < cells ? index + in_page : cells;
      uint64_t* place = place_of(address, true);
      if (place == nullptr) inside::put(&counts().has_gaps, 1U), index = end;
      for (; index < end; ++index) cell.index = index, inside::put(place++, inside::recast<uint64_t>(cell));
    }
    fence_device();
  }

  GPUCHECK_HOST_DEVICE uint32_t site_of(uint64_t pc) const {
    const auto start = static_cast<uint32_t>(hash_step(0, pc) >> 32);
    for (uint32_t probe = 0; probe < kMaxProbes; ++probe) {
      const uint32_t site = (start + probe) % HeapCounts::kSites;
      if (site == 0) continue;
      uint64_t owner = current(&counts().sites[site].pc);
      if (owner == 0) owner = claim(&counts().sites[site].pc, pc);
      if (owner == 0 || owner == pc) return site;
    }
    return 0;
  }

  // A freed block may be the longer forerunner of a live one, whose overrun then lands in it.
  GPUCHECK_HOST_DEVICE Address nearest_known(Address address) const {
    const bool is_known = cell_at(address).is_known;
    for (uint32_t step = 0; step <= 2 * (is_known ? kHeaderCells : kNearCells); ++step) {
      const uint64_t distance = uint64_t{(step + 1) / 2} * HeapCell::kBytes;
      const Address beside = step % 2 != 0 ? address - distance : address + distance;
      const HeapCell cell = cell_at(beside);
      if (cell.is_known && !(is_known && cell.is_freed)) return beside;
    }
    return address;
  }

  GPUCHECK_HOST_DEVICE void report(const Access& access, HitKind kind) const {
    if (current(&counts().is_given_up) != 0 || current(view_.is_stale) != 0) return;
    record(data_, access, kind, kNoRegion, [&](TraceHit& hit) {
      const Address address = kind == HitKind::heap_free ? access.address : nearest_known(access.address);
      const HeapCell cell = cell_at(address);
      if (!cell.is_known) return;
      hit.heap = {begin_of(cell, address), cell.block_bytes, current(&counts().sites[cell.site].pc),
                  cell.is_freed != 0};
    });
  }

  TraceData& data_;
  const HeapView& view_;
};

}  // namespace gpucheck::trace
