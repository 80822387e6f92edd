// What is known of the device's heap, from which kernels malloc. It outlasts a launch. Plain data, shared by the host
// and the device.
#pragma once

#include <cstdint>

#include "engine/base/extent.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code
namespace gpucheck {

// Says which block covers, or last covered, 16 aligned bytes. All zeros if none is known to have.
struct HeapCell {
  static constexpr uint32_t kBytes = 16;  // malloc aligns to this, so no two blocks share a cell
  static constexpr uint64_t kLargestBlock = (1 << 28) - 1;

  uint64_t block_bytes : 28;
  uint64_t index : 24;  // of this cell in its block
  uint64_t is_known : 1;
  uint64_t is_freed : 1;
  uint64_t site : 10;  // of the malloc, and then of the free
};

// A call of malloc or free in the code.
struct HeapSite {
  uint64_t pc;
  uint64_t made;  // blocks, by this malloc
  uint64_t freed;
  uint64_t live_bytes;
};

struct HeapCounts {
  static constexpr uint32_t kSites = 512;

  HeapSite sites[kSites];  // the first stands for those that found no room
  uint32_t has_gaps;       // a block found no room for all of its cells
  uint32_t is_given_up;
};

// All zeros to begin with, and so are the cells of each page, which follow it.
struct HeapTable {
  static constexpr uint64_t kPageBytes = 64 << 10;
  static constexpr uint64_t kCellsPerPage = kPageBytes / HeapCell::kBytes;
  static constexpr uint32_t kMaxPages = 2048;

  static uint32_t pages_for(uint64_t heap_bytes) {
    return heap_bytes / kPageBytes < kMaxPages ? static_cast<uint32_t>(heap_bytes / kPageBytes) + 1 : kMaxPages;
  }
  static uint64_t bytes_for(uint32_t pages) { return sizeof(HeapTable) + pages * kCellsPerPage * sizeof(HeapCell); }

  HeapCounts counts;
  // The driver does not say where the heap is, so a page belongs to it from the first block that is seen there.
  uint64_t page_numbers[kMaxPages];
};

// What a traced launch is given.
struct HeapView {
  HeapTable* table;  // null unless the heap is watched
  // In mapped host memory. It is set before a launch whose mallocs and frees will not be seen.
  const uint32_t* is_stale;
  uint32_t pages;
  bool knows_all_blocks;  // no such launch came before the table was begun
};

// The block that a fault is in, or nearest to.
struct HeapBlock {
  Address begin;  // 0 if there is none
  uint64_t bytes;
  uint64_t pc;  // of its malloc, or of its free
  bool is_freed;
};

}  // namespace gpucheck
// NOLINTEND(modernize-avoid-c-arrays)
