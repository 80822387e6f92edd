// What a traced launch is given, and what it leaves behind. Plain data, shared by the host and the device.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "engine/base/extent.hpp"
#include "engine/probes/footprint.hpp"
#include "engine/probes/heap_data.hpp"
#include "engine/probes/poison.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code
namespace gpucheck {

struct TraceRegion {
  static constexpr uint32_t kMayHoldPoison = 1;
  static constexpr uint32_t kFreed = 2;
  static constexpr uint32_t kWritten = 4;  // set by the launch
  static constexpr uint32_t kCountsWrites = 8;
  static constexpr uint32_t kHeldRandomBits = 16;  // set by the launch, which loaded a word that is nearly a tag
  // When the sample of a split launch cannot stand for its other blocks.
  static constexpr uint32_t kNeedsAllBlocksIfRead = 32;
  static constexpr uint32_t kNeedsAllBlocksIfUntouched = 64;
  static constexpr uint32_t kTellsGridsApart = 128;  // each kernel of a graph leaves a footprint of its own too

  static constexpr uint32_t kChunkBits = 6;

  static constexpr uint32_t chunk_shift_for(uint64_t bytes) {
    return std::max<uint32_t>(std::bit_width(bytes - 1), kChunkBits) - kChunkBits;
  }
  // The same for the stretches of a footprint.
  GPUCHECK_HOST_DEVICE static uint32_t stretch_shift_for(uint32_t chunk_shift) {
    constexpr uint32_t kFiner = Footprint::kStretchBits - kChunkBits;
    return chunk_shift > kFiner ? chunk_shift - kFiner : 0;
  }

  Address begin;
  Address end;
  Address red_zone_end;
  uint64_t chunks_read;  // set by the launch: a bit for every 2^chunk_shift bytes
  uint32_t chunk_shift;
  uint32_t flags;
  uint64_t bytes_written;
  uint64_t chunks_written;
  CastPoison cast;
};

enum class HitKind : uint32_t {
  outside,         // in no region
  overrun,         // reaches into a red zone
  freed,           // in a freed region
  misaligned,      // which ends the launch
  local_outside,   // of the thread's stack
  heap_access,     // in the device's heap, but in no live block
  heap_free,       // of what is not the start of a live block
  poison_wide,     // all poison, in a run too long to be padding
  poison_narrow,   // all poison, in a short run
  poison_lane,     // a vector load that uses a lane of poison, which is not the tail of an array
  poison_partial,  // any other vector load with some words of poison
};

// The stack of each thread grows down from the same offset in its local memory.
struct LocalBounds {
  static constexpr uint32_t kDeepest = 512 << 10;  // that CUDA allows

  // The patches are not told the stack's pointer, so it is known only in the code of a kernel with one fixed frame.
  GPUCHECK_HOST_DEVICE uint32_t depth_at(uint64_t pc) const { return pc - code < code_bytes ? frame : kDeepest; }

  uint64_t code;
  uint64_t code_bytes;
  uint32_t frame;
  uint32_t top;  // 0 unless the stack is checked
};

struct LocalPlace {
  int32_t above_top;
  uint32_t depth;
};

// The first access of one kind by one instruction to one region.
struct TraceHit {
  uint64_t pc;
  Address address;
  Address lowest;  // of all such accesses; these two are valid only if the launch ran to its end
  Address highest;
  uint32_t size;
  uint32_t region;
  uint32_t block[3];
  uint32_t thread[3];
  HitKind kind;
  bool reads;
  bool writes;
  bool may_stop_short;  // a cp.async, of which the Sanitizer API did not say how much is only filled with zeros
  bool is_lone;         // one word of poison, which random bits can equal
  bool chance;          // the data around it looks like random bits
  HeapBlock heap;
  LocalPlace local;
  uint32_t slot;
  uint32_t order;  // 1 for the launch's first hit, and 0 until the record is complete
};

// All zeros while it is empty, so `lowest` is kept inverted.
struct HitSlot {
  uint64_t key;
  Address inverted_lowest;
  Address highest;
  uint32_t is_published;
};

// Accesses outside all regions and loads of poison are mostly harmless, so each has a table that is not the faults'.
inline constexpr uint32_t kHitTables = 3;
inline constexpr uint32_t kSlotsPerTable = 1024;
inline constexpr uint32_t kTraceSlots = kHitTables * kSlotsPerTable;
inline constexpr uint32_t kMaxTraceRegions = 23552;  // with the rest, they fill one device page
inline constexpr uint32_t kTraceHints = 256;
inline constexpr uint32_t kTraceFootprints = 64;
inline constexpr uint32_t kGridFootprints = 32;  // of those, if grids are told apart

// What a launch stored after it had read poison, by the place of each byte among 8 aligned ones.
struct StoredBytes {
  uint8_t values[8];
  uint8_t is_set[8];
};

// What became of the poison that a launch read.
struct TraceEvidence {
  uint64_t poison_bytes_read;
  uint64_t poison_bytes_stored;
  uint32_t poison_staged;  // in shared or local memory
  uint32_t nan_stored;
  uint32_t has_tensor_loads;
  uint32_t hits_were_dropped;  // since their table was full
  // For a cast.
  uint32_t data_was_read;
  StoredBytes nans;
  StoredBytes others;
};

// In the place of its TraceData, for a graph that runs with patches but is not traced. Given none, they get garbage.
inline constexpr Address kNoTraceData = 1;

struct TraceSettings {
  bool is_cast;          // a framework's kernel that only copies, into whatever type
  bool knows_zero_fill;  // the Sanitizer API says how much of a cp.async is not read
  bool reads_tensor_maps;
  bool counts_work;
  bool records_footprints;
  bool tells_grids_apart;
  bool may_widen_unmarked;  // the code is from before CUDA 12.3, so a vector load may take lanes that it does not use
  Spots spots;
  HeapView heap;
  LocalBounds local;
};

// One part of a split launch runs the blocks whose rank is in a range.
struct BlockChoice {
  static constexpr int kRankBits = 30;
  static constexpr uint32_t kRanks = 1 << kRankBits;

  uint32_t from;
  uint32_t until;  // 0 if the launch is not split
  uint32_t rank_of_edges;
  uint32_t seed;
};

// How much a launch has given its patches to do. An access counts once for each warp.
struct TraceWork {
  // On one address, the counting would be slower than the checks.
  static constexpr uint32_t kCounters = 16;
  struct alignas(128) Counter {
    uint64_t accesses;
  };

  uint64_t accesses() const {
    uint64_t total = 0;
    for (const Counter& counter : counters) total += counter.accesses;
    return total;
  }

  Counter counters[kCounters];
  uint64_t sampled_blocks;
};

struct InsideData;

// Tables for the blocks of one kernel. A graph's nodes all get the same TraceData: when each was given its own, a node
// was seen to run with another's. So the first grid of the right code and size takes them.
struct InsideClaim {
  InsideData* tables;
  uint64_t code_begin;
  uint64_t code_bytes;  // 0 if they are for whatever runs
  uint64_t grid;        // counted from 1
};

inline constexpr uint32_t kMaxInsideWatches = 16;

struct TraceData {
  Tags tags;
  TraceRegion* regions;  // sorted by address
  TraceHit* hits;        // by `order`, in mapped host memory, which outlives the context
  uint32_t region_count;
  TraceSettings settings;
  BlockChoice choice;
  uint32_t inside_count;
  InsideClaim insides[kMaxInsideWatches];
  TraceWork work;
  alignas(128) uint32_t hit_count;
  TraceEvidence evidence;
  alignas(128) uint32_t hints[kTraceHints];  // by instruction, the region that it last touched
  HitSlot slots[kTraceSlots];
  alignas(128) Footprint footprints[kTraceFootprints];
};
static_assert(sizeof(TraceData) + kMaxTraceRegions * sizeof(TraceRegion) <= kDevicePageBytes);

}  // namespace gpucheck
// NOLINTEND(modernize-avoid-c-arrays)
