// The check that a traced kernel runs before each global memory access. It also compiles for the CPU, for the tests.
#pragma once

#include <cstdint>

#include "core/trace_data.hpp"

namespace gpucheck::trace {

struct Access {
  uint64_t pc;
  Address address;
  uint32_t size;
  bool reads;
  bool writes;
  const void* stored;  // the value of a plain store
};

inline constexpr uint32_t kNoRegion = UINT32_MAX;
// Struct padding is at most 15 bytes, and a field next to it can match the tag by chance.
inline constexpr uint32_t kWideRunWords = 8;
inline constexpr uint32_t kChanceWindowWords = 16384;
inline constexpr uint32_t kPublishTries = 2000;

#ifdef __CUDA_ARCH__
using Atomic64 = unsigned long long;
__device__ __forceinline__ uint64_t claim(uint64_t* cell, uint64_t key) {
  return atomicCAS(reinterpret_cast<Atomic64*>(cell), 0, key);
}
__device__ __forceinline__ void add(uint64_t* cell, uint64_t n) { atomicAdd(reinterpret_cast<Atomic64*>(cell), n); }
__device__ __forceinline__ void set_bits(uint64_t* cell, uint64_t n) { atomicOr(reinterpret_cast<Atomic64*>(cell), n); }
__device__ __forceinline__ void set_bits(uint32_t* cell, uint32_t n) { atomicOr(cell, n); }
__device__ __forceinline__ void lower(uint64_t* cell, uint64_t n) { atomicMin(reinterpret_cast<Atomic64*>(cell), n); }
__device__ __forceinline__ void raise(uint64_t* cell, uint64_t n) { atomicMax(reinterpret_cast<Atomic64*>(cell), n); }
__device__ __forceinline__ uint32_t next(uint32_t* cell) { return atomicAdd(cell, 1) + 1; }
__device__ __forceinline__ void back_off() { __nanosleep(200); }
__device__ __forceinline__ void publish() { __threadfence_system(); }
__device__ __forceinline__ void place(TraceHit& hit) {
  hit.block[0] = blockIdx.x, hit.block[1] = blockIdx.y, hit.block[2] = blockIdx.z;
  hit.thread[0] = threadIdx.x, hit.thread[1] = threadIdx.y, hit.thread[2] = threadIdx.z;
}
#else
inline uint64_t claim(uint64_t* cell, uint64_t key) { return *cell != 0 ? *cell : (*cell = key, 0); }
inline void add(uint64_t* cell, uint64_t n) { *cell += n; }
inline void set_bits(uint64_t* cell, uint64_t n) { *cell |= n; }
inline void set_bits(uint32_t* cell, uint32_t n) { *cell |= n; }
inline void lower(uint64_t* cell, uint64_t n) { *cell = n < *cell ? n : *cell; }
inline void raise(uint64_t* cell, uint64_t n) { *cell = n > *cell ? n : *cell; }
inline uint32_t next(uint32_t* cell) { return ++*cell; }
inline void back_off() {}
inline void publish() {}
inline void place(TraceHit& /*hit*/) {}
#endif

// Volatile, so that it sees what another multiprocessor has just written.
template <class T>
GPUCHECK_HOST_DEVICE T current(const T* cell) {
  return *static_cast<const volatile T*>(cell);
}

GPUCHECK_HOST_DEVICE uint32_t word_at(Address address) { return current(pointer_to<const uint32_t>(address)); }

GPUCHECK_HOST_DEVICE uint32_t find_region(TraceData& data, const Access& access) {
  uint32_t& hint = data.hints[(access.pc >> 4) % kTraceHints];
  const TraceRegion* regions = data.regions;
  const uint32_t guess = hint;
  if (guess < data.region_count && access.address >= regions[guess].begin && access.address < regions[guess].end) {
    return guess;
  }
  uint32_t low = 0;
  for (uint32_t high = data.region_count; low < high;) {
    const uint32_t middle = (low + high) / 2;
    if (regions[middle].begin <= access.address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (low == 0 || access.address >= regions[low - 1].red_zone_end) return kNoRegion;
  return hint = low - 1;
}

GPUCHECK_HOST_DEVICE bool has_lookalike(const Tags& tags, const TraceRegion& region, Address word, uint32_t reach) {
  for (uint64_t step = 4; step <= uint64_t{4} * reach; step += 4) {
    const bool before = word - region.begin >= step;
    const bool after = word + step + 4 <= region.end;
    if (!before && !after) break;
    if (before && tags.is_lookalike(*pointer_to<const uint32_t>(word - step))) return true;
    if (after && tags.is_lookalike(*pointer_to<const uint32_t>(word + step))) return true;
  }
  return false;
}

GPUCHECK_HOST_DEVICE void record(TraceData& data, const Access& access, HitKind kind, uint32_t region,
                                 uint32_t chance_reach = 0) {
  const uint64_t key = access.pc << 3 | static_cast<uint32_t>(kind);
  // Half of the slots are kept from accesses outside all regions, since most of those are harmless.
  const uint32_t first = kind == HitKind::outside ? kTraceSlots / 2 : 0;
  for (uint32_t probe = 0; probe < kTraceSlots / 2; ++probe) {
    const uint32_t slot = first + (static_cast<uint32_t>(access.pc >> 4) + probe) % (kTraceSlots / 2);
    uint64_t owner = current(&data.keys[slot]);
    if (owner == 0) owner = claim(&data.keys[slot], key);
    if (owner != 0 && owner != key) continue;

    TraceHit& extremes = data.hits[slot];
    if (access.address < current(&extremes.lowest)) lower(&extremes.lowest, access.address);
    if (access.address > current(&extremes.highest)) raise(&extremes.highest, access.address);
    if (owner == key) {
      // The access may end the launch, so no thread makes it until the first one's record has reached the host.
      for (uint32_t tries = 0; tries < kPublishTries && current(&extremes.order) == 0; ++tries) back_off();
      return;
    }

    TraceHit& hit = data.host_hits[slot];
    hit.pc = access.pc;
    hit.address = access.address;
    hit.size = access.size;
    hit.region = region;
    hit.kind = kind;
    hit.reads = access.reads;
    hit.writes = access.writes;
    place(hit);
    publish();
    const uint32_t order = next(&data.hit_count);
    *static_cast<volatile uint32_t*>(&hit.order) = order;
    publish();
    *static_cast<volatile uint32_t*>(&extremes.order) = order;
    if (chance_reach != 0) {
      hit.chance = has_lookalike(data.tags, data.regions[region], access.address / 4 * 4, chance_reach);
    }
    return;
  }
}

// The length of the run of poison through `word`, up to kWideRunWords. A buffer that is all poison counts as wide.
GPUCHECK_HOST_DEVICE uint32_t run_length(const Tags& tags, const TraceRegion& region, Address word) {
  Address begin = word;
  Address end = word + 4;
  constexpr uint64_t kWideBytes = uint64_t{4} * kWideRunWords;
  while (end - begin < kWideBytes && end + 4 <= region.end && tags.is_unwritten(word_at(end))) end += 4;
  while (end - begin < kWideBytes && begin >= region.begin + 4 && tags.is_unwritten(word_at(begin - 4))) begin -= 4;
  return begin == region.begin && end + 4 > region.end ? kWideRunWords : static_cast<uint32_t>((end - begin) / 4);
}

GPUCHECK_HOST_DEVICE void check_poison(TraceData& data, const Access& access, uint32_t index) {
  const TraceRegion& region = data.regions[index];
  const Address first = access.address / 4 * 4;
  uint32_t words = 0;
  uint32_t unwritten = 0;
  for (Address word = first; word < access.address + access.size && word + 4 <= region.end; word += 4) {
    ++words;
    if (word >= region.begin && data.tags.is_unwritten(word_at(word))) ++unwritten;
  }
  if (unwritten == 0) return;

  const uint32_t run = unwritten == words ? run_length(data.tags, region, first) : 0;
  if (access.size < 4 && run < kWideRunWords) return;
  add(&data.evidence.poison_bytes_read, access.size < 4 ? access.size : 4 * unwritten);
  const HitKind kind = run == 0              ? HitKind::poison_partial
                       : run < kWideRunWords ? HitKind::poison_narrow
                                             : HitKind::poison_wide;
  // Two tags in a row come by chance only in data that is dense with lookalikes, such as loud 16-bit audio.
  const uint32_t reach = run >= 4 ? 0 : run >= 2 || unwritten >= 2 ? 4 : kChanceWindowWords;
  record(data, access, kind, index, reach);
}

// Tells poison that was only moved from poison that went through arithmetic.
GPUCHECK_HOST_DEVICE void note_stored_value(TraceData& data, const Access& access) {
  if (current(&data.evidence.poison_bytes_read) == 0) return;
  const Tags& tags = data.tags;
  uint32_t moved = 0;
  bool nan = false;
  if (access.size == 1) {
    const uint8_t byte = *static_cast<const uint8_t*>(access.stored);
    if (byte == tag_byte(tags.fresh, access.address) || byte == tag_byte(tags.host, access.address)) moved = 1;
  } else if (access.size == 2) {
    const uint32_t half = *static_cast<const uint16_t*>(access.stored);
    if (half == tags.fresh >> 16 || half == (tags.fresh & 0xFFFF) || half == tags.host >> 16 ||
        half == (tags.host & 0xFFFF)) {
      moved = 2;
    } else {
      nan = half == 0x7FFF || half == 0x7FC0;
    }
  }
  for (uint32_t i = 0; i < access.size / 4; ++i) {
    const uint32_t word = static_cast<const uint32_t*>(access.stored)[i];
    if (tags.is_unwritten(word)) {
      moved += 4;
    } else {
      // Arithmetic gives the one canonical NaN, and a sum of integers stays near the tag. Any other word of the NaN
      // range is more likely a hash, or the low half of a double.
      const bool near_tag = access.size == 4 && (word - tags.fresh + 256 < 512 || word - tags.host + 256 < 512);
      nan |= word == 0x7FFFFFFF || word == 0x7FFF7FFF || word == 0x7FC07FC0 || near_tag;
    }
  }
  if (moved != 0) add(&data.evidence.poison_bytes_stored, moved);
  if (nan) data.evidence.nan_stored = 1;
}

GPUCHECK_HOST_DEVICE void check_access(TraceData& data, const Access& access) {
  const uint32_t index = find_region(data, access);
  if (index == kNoRegion) return record(data, access, HitKind::outside, index);
  TraceRegion& region = data.regions[index];
  const uint32_t flags = region.flags;
  if ((flags & TraceRegion::kFreed) != 0) return record(data, access, HitKind::freed, index);
  if (access.address + access.size > region.end) return record(data, access, HitKind::overrun, index);

  const uint64_t chunk = uint64_t{1} << ((access.address - region.begin) >> region.chunk_shift);
  if (access.reads) {
    if ((region.chunks_read & chunk) == 0) set_bits(&region.chunks_read, chunk);
    if ((flags & TraceRegion::kMayHoldPoison) != 0) check_poison(data, access, index);
  }
  if (access.writes) {
    if ((flags & TraceRegion::kWritten) == 0) set_bits(&region.flags, TraceRegion::kWritten);
    if (access.stored != nullptr) note_stored_value(data, access);
    if ((flags & TraceRegion::kCountsWrites) != 0 && region.chunks_read == 0) {
      add(&region.bytes_written, access.size);
      if ((region.chunks_written & chunk) == 0) set_bits(&region.chunks_written, chunk);
    }
  }
}

}  // namespace gpucheck::trace
