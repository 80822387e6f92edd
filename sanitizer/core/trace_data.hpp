// What a traced launch is given, and what it leaves behind. Plain data, shared by the host and the device.
#pragma once

#include <cstdint>

#include "core/extent.hpp"
#include "core/poison.hpp"

namespace gpucheck {

// NOLINTBEGIN(modernize-avoid-c-arrays): device code

struct TraceRegion {
  static constexpr uint32_t kMayHoldPoison = 1;
  static constexpr uint32_t kFreed = 2;
  static constexpr uint32_t kWritten = 4;  // set by the launch
  static constexpr uint32_t kCountsWrites = 8;

  Address begin;
  Address end;
  Address red_zone_end;
  uint64_t chunks_read;  // set by the launch: a bit for every 2^chunk_shift bytes
  uint32_t chunk_shift;
  uint32_t flags;
  uint64_t bytes_written;
  uint64_t chunks_written;
};

enum class HitKind : uint32_t {
  outside,         // in no region
  overrun,         // reaches into a red zone
  freed,           // in a freed region
  poison_wide,     // all poison, in a run too long to be padding
  poison_narrow,   // all poison, in a short run
  poison_partial,  // a vector load with some words of poison
};

// The first access of one kind by one instruction.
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
  bool chance;     // the data around it looks like random bits
  uint32_t order;  // 1 for the launch's first hit, and 0 in an empty slot
};

inline constexpr uint32_t kMaxTraceRegions = 24576;
inline constexpr uint32_t kTraceSlots = 128;
inline constexpr uint32_t kTraceHints = 256;

// What became of the poison that a launch read.
struct TraceEvidence {
  uint64_t poison_bytes_read;
  uint64_t poison_bytes_stored;
  uint32_t nan_stored;
};

struct TraceData {
  Tags tags;
  TraceRegion* regions;  // sorted by address
  TraceHit* host_hits;   // a copy of `hits` in mapped host memory, which outlives the context
  uint32_t region_count;
  uint32_t hit_count;
  alignas(128) TraceEvidence evidence;
  alignas(128) uint32_t hints[kTraceHints];  // by instruction, the region that it last touched
  uint64_t keys[kTraceSlots];
  TraceHit hits[kTraceSlots];
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace gpucheck
