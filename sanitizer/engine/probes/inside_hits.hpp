// How a thread finds its block's tables, and records what it finds. It also compiles for the CPU, for the tests.
#pragma once

#include <cstring>

#include "engine/probes/inside_data.hpp"
#include "engine/probes/trace_hits.hpp"

namespace gpucheck::inside {

using trace::claim;
using trace::raise;
using trace::set_bits;

#ifdef __CUDA_ARCH__
__device__ __forceinline__ uint64_t exchange(uint64_t* cell, uint64_t value) {
  return atomicExch(reinterpret_cast<trace::Atomic64*>(cell), value);
}
__device__ __forceinline__ bool replace(uint64_t* cell, uint64_t from, uint64_t to) {
  return atomicCAS(reinterpret_cast<trace::Atomic64*>(cell), from, to) == from;
}
__device__ __forceinline__ void raise(uint32_t* cell, uint32_t n) {
  if (current(cell) < n) atomicMax(cell, n);
}
__device__ __forceinline__ void fence() { __threadfence_block(); }
#else
inline bool replace(uint64_t* cell, uint64_t from, uint64_t to) { return *cell == from && (*cell = to, true); }
inline uint64_t exchange(uint64_t* cell, uint64_t value) {
  const uint64_t old = *cell;
  return *cell = value, old;
}
inline void raise(uint32_t* cell, uint32_t n) { *cell = n > *cell ? n : *cell; }
inline void fence() {}
#endif

// For a cell that other threads read.
template <class T>
GPUCHECK_HOST_DEVICE void put(T* cell, T value) {
  *static_cast<volatile T*>(cell) = value;
}

template <class To, class From>
GPUCHECK_HOST_DEVICE To recast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct Identity {
  uint64_t block;
  uint64_t blocks;
  uint32_t thread;
  uint32_t threads;
};

// Null if the calling thread's grid is not watched. A claim is never given back, so all of its threads get one answer.
GPUCHECK_HOST_DEVICE InsideData* tables_of(TraceData& trace, uint64_t pc, const Identity& who) {
  for (uint32_t i = 0; i < trace.inside_count; ++i) {
    InsideClaim& each = trace.insides[i];
    if (each.code_bytes == 0) return each.tables;
    if (pc - each.code_begin >= each.code_bytes) continue;
    if (each.tables->layout.blocks != who.blocks || each.tables->layout.threads != who.threads) continue;
    const uint64_t grid = uint64_t{trace::grid_id()} + 1;
    uint64_t owner = current(&each.grid);
    if (owner == 0) owner = claim(&each.grid, grid);
    if (owner == 0 || owner == grid) return each.tables;
  }
  return nullptr;
}

// One thread's view of the tables. No thread ever waits for another in them.
class Watch {
 public:
  // A slot goes to the first block that asks and is never given back, so all threads of a block get the same answer.
  GPUCHECK_HOST_DEVICE Watch(InsideData& data, const Identity& who)
      : data(data), block_index(who.block), thread(who.thread) {
    const InsideLayout& layout = data.layout;
    if (who.blocks != layout.blocks || who.threads != layout.threads || who.thread >= layout.threads) {
      note_gap();
      return;
    }
    is_expected = true;
    // Faults gather in the last block and in the first, so each has a slot of its own if there is room.
    const bool is_last = who.block + 1 == who.blocks;
    const uint32_t index = is_last || layout.slots < 2 ? 0
                           : who.block == 0 || layout.slots < 3
                               ? 1
                               : 2 + static_cast<uint32_t>(who.block - 1) % (layout.slots - 2);
    char* slot = reinterpret_cast<char*>(&data + 1) + index * layout.slot_bytes();
    auto* candidate = reinterpret_cast<InsideBlock*>(slot);
    uint64_t owner = current(&candidate->owner);
    if (owner == 0) owner = claim(&candidate->owner, who.block + 1);
    if ((owner != 0 && owner != who.block + 1) || current(&candidate->is_given_up) != 0) return;
    block = candidate;
    warp_ = reinterpret_cast<InsideWarp*>(block + 1) + thread / kWarpLanes;
    threads_ = reinterpret_cast<InsideThread*>(slot + layout.threads_at());
    shadow = reinterpret_cast<ShadowWord*>(slot + layout.shadow_at());
  }

  GPUCHECK_HOST_DEVICE uint32_t lane() const { return thread % kWarpLanes; }
  GPUCHECK_HOST_DEVICE bool shares_warp(uint32_t other) const { return other / kWarpLanes == thread / kWarpLanes; }
  GPUCHECK_HOST_DEVICE InsideWarp& warp() const { return *warp_; }
  GPUCHECK_HOST_DEVICE InsideThread& self() const { return threads_[thread]; }
  GPUCHECK_HOST_DEVICE InsideThread& state_of(uint32_t other) const { return threads_[other]; }
  GPUCHECK_HOST_DEVICE InsideThread& in_lane(uint32_t other) const { return threads_[thread - lane() + other]; }

  // A number for the instruction that fits an imprint. 0 if there is no room.
  GPUCHECK_HOST_DEVICE uint32_t site_of(uint64_t pc) const {
    const auto start = static_cast<uint32_t>(hash_step(0, pc) >> 32);
    for (uint32_t probe = 0; probe < trace::kMaxProbes; ++probe) {
      const uint32_t site = (start + probe) % Imprint::kSites;
      if (site != 0 && take(&data.sites[site], pc) != Taken::by_other) return site;
    }
    note_gap();
    return 0;
  }

  GPUCHECK_HOST_DEVICE InsideHit::Side side_of(Imprint print, SharedTouch touch) const {
    return {current(&data.sites[print.site]), static_cast<uint32_t>(print.thread), touch};
  }

  // Keeps the first hit of each sort by each pair of instructions.
  GPUCHECK_HOST_DEVICE void record(InsideHit hit) const {
    const uint32_t sort = static_cast<uint32_t>(hit.kind) << 8 | hit.words << 4 | hit.is_whole << 3 |
                          hit.is_in_one_warp << 2 | hit.is_equal << 1 | hit.is_in_flight;
    const uint64_t key = hash_step(hash_step(hash_step(0, hit.own.pc), hit.other.pc), sort) | 1;
    for (uint32_t probe = 0; probe < trace::kMaxProbes; ++probe) {
      const uint32_t index = (static_cast<uint32_t>(key >> 32) + probe) % kInsideHits;
      const Taken taken = take(&data.hit_keys[index], key);
      if (taken == Taken::by_other) continue;
      if (taken == Taken::now) {
        hit.block = block_index;
        data.answer->hits[index] = hit;
        trace::publish();
        put(&data.answer->hits[index].order, trace::next(&data.hit_count));
        trace::publish();
        put(&data.is_published[index], 1U);
      }
      // The instruction may end the launch, so no thread runs it until the record has reached the host.
      const bool is_fatal = hit.kind == InsideHit::Kind::outside || hit.kind == InsideHit::Kind::not_in_mask;
      for (uint32_t tries = 0; is_fatal && tries < trace::kPublishTries && current(&data.is_published[index]) == 0;
           ++tries) {
        trace::back_off();
      }
      return;
    }
    note_gap();
  }

  GPUCHECK_HOST_DEVICE void give_up() const {
    put(&block->is_given_up, 1U);
    note_gap();
  }

  InsideData& data;
  uint64_t block_index;
  uint32_t thread;
  bool is_expected = false;      // the launch has the shape that the tables were made for
  InsideBlock* block = nullptr;  // null unless the block is watched
  ShadowWord* shadow = nullptr;

 private:
  enum class Taken { now, earlier, by_other };

  GPUCHECK_HOST_DEVICE static Taken take(uint64_t* cell, uint64_t key) {
    uint64_t owner = current(cell);
    if (owner == 0) owner = claim(cell, key);
    return owner == 0 ? Taken::now : owner == key ? Taken::earlier : Taken::by_other;
  }

  GPUCHECK_HOST_DEVICE void note_gap() const {
    if (current(&data.has_gaps) != 0) return;
    put(&data.has_gaps, 1U);
    put(&data.answer->has_gaps, 1U);
  }

  InsideWarp* warp_ = nullptr;
  InsideThread* threads_ = nullptr;
};

}  // namespace gpucheck::inside
