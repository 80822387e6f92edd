// How a traced kernel records what it finds. It also compiles for the CPU, for the tests.
#pragma once

#include "engine/base/hash.hpp"
#include "engine/probes/scan.hpp"
#include "engine/probes/trace_data.hpp"

namespace gpucheck::trace {

struct Access {
  uint64_t pc;
  Address address;
  uint32_t size;
  bool reads;
  bool writes;
  const void* stored;       // the value of a plain store
  uint32_t used_bytes = 0;  // a bit for each byte of a load that the kernel goes on to use; 0 if that is not known
  bool may_stop_short = false;
  bool is_atomic = reads && writes;
  bool may_be_shared = false;  // with other streams: it is volatile, or the compiler has widened it
};

inline constexpr uint32_t kNoRegion = UINT32_MAX;
// A table counts as full after this many tries, so that a full one does not slow every access a thousandfold.
inline constexpr uint32_t kMaxProbes = 64;
inline constexpr uint32_t kPublishTries = 2000;

#ifdef __CUDA_ARCH__
using Atomic64 = unsigned long long;
__device__ __forceinline__ uint64_t claim(uint64_t* cell, uint64_t key) {
  return atomicCAS(reinterpret_cast<Atomic64*>(cell), 0, key);
}
__device__ __forceinline__ void add(uint64_t* cell, uint64_t n) { atomicAdd(reinterpret_cast<Atomic64*>(cell), n); }
__device__ __forceinline__ void set_bits(uint64_t* cell, uint64_t n) { atomicOr(reinterpret_cast<Atomic64*>(cell), n); }
__device__ __forceinline__ void set_bits(uint32_t* cell, uint32_t n) { atomicOr(cell, n); }
__device__ __forceinline__ void raise(uint64_t* cell, uint64_t n) { atomicMax(reinterpret_cast<Atomic64*>(cell), n); }
__device__ __forceinline__ uint32_t next(uint32_t* cell) { return atomicAdd(cell, 1) + 1; }
__device__ __forceinline__ void back_off() { __nanosleep(200); }
__device__ __forceinline__ void publish() { __threadfence_system(); }
__device__ __forceinline__ void count_for_warp(TraceWork& work) {
  uint32_t lane = 0;
  uint32_t multiprocessor = 0;
  asm("mov.u32 %0, %%laneid; mov.u32 %1, %%smid;" : "=r"(lane), "=r"(multiprocessor));
  if (lane == __ffs(__activemask()) - 1) add(&work.counters[multiprocessor % TraceWork::kCounters].accesses, 1);
}
__device__ __forceinline__ void place(TraceHit& hit) {
  hit.block[0] = blockIdx.x, hit.block[1] = blockIdx.y, hit.block[2] = blockIdx.z;
  hit.thread[0] = threadIdx.x, hit.thread[1] = threadIdx.y, hit.thread[2] = threadIdx.z;
}
__device__ __forceinline__ uint32_t grid_id() {
  uint64_t id = 0;
  asm volatile("mov.u64 %0, %%gridid;" : "=l"(id));
  return static_cast<uint32_t>(id);
}
#else
inline thread_local uint32_t emulated_grid = 0;
inline uint32_t grid_id() { return emulated_grid; }
inline uint64_t claim(uint64_t* cell, uint64_t key) { return *cell != 0 ? *cell : (*cell = key, 0); }
inline void add(uint64_t* cell, uint64_t n) { *cell += n; }
inline void set_bits(uint64_t* cell, uint64_t n) { *cell |= n; }
inline void set_bits(uint32_t* cell, uint32_t n) { *cell |= n; }
inline void raise(uint64_t* cell, uint64_t n) { *cell = n > *cell ? n : *cell; }
inline uint32_t next(uint32_t* cell) { return ++*cell; }
inline void back_off() {}
inline void publish() {}
inline void count_for_warp(TraceWork& work) { ++work.counters[0].accesses; }
inline void place(TraceHit& /*hit*/) {}
#endif

// Gives the new hit, or null if it has been recorded before or there is no room. `describe` adds to a new one.
template <class Describe>
GPUCHECK_HOST_DEVICE TraceHit* record(TraceData& data, const Access& access, HitKind kind, uint32_t region,
                                      Describe describe) {
  const uint64_t key = hash_step(hash_step(access.pc, static_cast<uint32_t>(kind)), region) | 1;
  const uint32_t table = kind == HitKind::outside ? 0 : kind < HitKind::poison_wide ? 1 : 2;
  for (uint32_t probe = 0; probe < kMaxProbes; ++probe) {
    const uint32_t index = table * kSlotsPerTable + (static_cast<uint32_t>(key >> 32) + probe) % kSlotsPerTable;
    HitSlot& slot = data.slots[index];
    uint64_t owner = current(&slot.key);
    if (owner == 0) owner = claim(&slot.key, key);
    if (owner != 0 && owner != key) continue;

    if (~access.address > current(&slot.inverted_lowest)) raise(&slot.inverted_lowest, ~access.address);
    if (access.address > current(&slot.highest)) raise(&slot.highest, access.address);
    if (owner == key) {
      // The access may end the launch, so no thread makes it until the first one's record has reached the host.
      for (uint32_t tries = 0; tries < kPublishTries && current(&slot.is_published) == 0; ++tries) back_off();
      return nullptr;
    }

    const uint32_t order = next(&data.hit_count);
    TraceHit& hit = data.hits[order - 1];
    hit.pc = access.pc;
    hit.address = access.address;
    hit.size = access.size;
    hit.region = region;
    hit.kind = kind;
    hit.reads = access.reads;
    hit.writes = access.writes;
    hit.may_stop_short = access.may_stop_short;
    hit.slot = index;
    place(hit);
    describe(hit);
    publish();
    *static_cast<volatile uint32_t*>(&hit.order) = order;
    publish();
    *static_cast<volatile uint32_t*>(&slot.is_published) = 1;
    return &hit;
  }
  data.evidence.hits_were_dropped = 1;
  return nullptr;
}

GPUCHECK_HOST_DEVICE TraceHit* record(TraceData& data, const Access& access, HitKind kind, uint32_t region) {
  return record(data, access, kind, region, [](TraceHit& /*hit*/) {});
}

}  // namespace gpucheck::trace
