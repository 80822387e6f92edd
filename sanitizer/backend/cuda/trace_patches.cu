// What NVIDIA's Sanitizer API calls before each patched instruction. Launches that are not traced have no data.
#include "backend/cuda/patch_parts.cuh"
#include "engine/probes/trace_blocks.hpp"
#include "engine/probes/trace_heap.hpp"
#include "engine/probes/trace_local.hpp"
#include "engine/probes/trace_tensor.hpp"

namespace gpucheck::trace {
namespace {

// SANITIZER_MEMORY_DEVICE_FLAG_ATOMIC_WRITE_ONLY, which headers before 13.4 lack.
constexpr uint32_t kAtomicOnlyWrites = 1 << 8;
// SANITIZER_MEMORY_DEVICE_FLAG_SCOPE_GPU and _SYS, which older headers lack too.
constexpr uint32_t kReachesOtherKernels = 1 << 6 | 1 << 7;
constexpr uint32_t kTiledLoad = 0;

__device__ SanitizerPatchResult check_bulk(void* data, uint64_t pc, Address address, uint32_t chunks_and_mask,
                                           bool reads, bool writes, const Chunk* stored = nullptr) {
  for (uint32_t chunk = 0; is_traced(data) && chunk < (chunks_and_mask & 0xFFFF); ++chunk) {
    check_access(*static_cast<TraceData*>(data), {pc, address + chunk * kChunkBytes, kChunkBytes, reads, writes,
                                                  stored != nullptr ? stored + chunk : nullptr});
  }
  return SANITIZER_PATCH_SUCCESS;
}

__device__ __forceinline__ bool is_checked(void* data, uint32_t size, uint32_t flags) {
  return is_traced(data) && size != 0 && (flags & SANITIZER_MEMORY_DEVICE_FLAG_PREFETCH) == 0;
}

__device__ __forceinline__ bool watches_heap(void* data) {
  return is_traced(data) && static_cast<TraceData*>(data)->settings.heap.table != nullptr;
}

__device__ __forceinline__ Access access_of(uint64_t pc, void* address, uint32_t size, uint32_t flags,
                                            const void* value) {
  const bool loads = (flags & SANITIZER_MEMORY_DEVICE_FLAG_READ) != 0;
  const bool writes = (flags & SANITIZER_MEMORY_DEVICE_FLAG_WRITE) != 0;
  // A load has a mask only if some of its bytes go unused. Release 13.0 leaves that mask 0.
  const uint32_t used_bytes = writes ? 0 : value != nullptr ? *static_cast<const uint32_t*>(value) : ~0U;
  const bool is_atomic = (loads && writes) || (flags & kAtomicOnlyWrites) != 0;
  const bool may_be_shared = !is_atomic && ((flags & kReachesOtherKernels) != 0 || (!writes && value != nullptr));
  return {pc,         reinterpret_cast<Address>(address),
          size,       loads && (flags & kAtomicOnlyWrites) == 0,
          writes,     loads ? nullptr : value,
          used_bytes, false,
          is_atomic,  may_be_shared};
}

}  // namespace

// The "error" only ends the warp, and the program never hears of it.
GPUCHECK_PATCH gpucheck_block_entry(void* data, uint64_t /*pc*/) {
  const bool runs =
      !is_traced(data) || runs_now(*static_cast<TraceData*>(data), {blockIdx.x, blockIdx.y, blockIdx.z},
                                   {gridDim.x, gridDim.y, gridDim.z}, (threadIdx.x | threadIdx.y | threadIdx.z) == 0);
  return runs ? SANITIZER_PATCH_SUCCESS : SANITIZER_PATCH_ERROR;
}

GPUCHECK_PATCH gpucheck_global_access(void* data, uint64_t pc, void* address, uint32_t size, uint32_t flags,
                                      const void* value) {
  if (is_checked(data, size, flags))
    check_access(*static_cast<TraceData*>(data), access_of(pc, address, size, flags, value));
  return SANITIZER_PATCH_SUCCESS;
}

// Apart from the one above, which has no registers to spare.
GPUCHECK_PATCH gpucheck_global_or_heap_access(void* data, uint64_t pc, void* address, uint32_t size, uint32_t flags,
                                              const void* value) {
  if (!is_checked(data, size, flags)) return SANITIZER_PATCH_SUCCESS;
  const Access access = access_of(pc, address, size, flags, value);
  if (watches_heap(data)) Heap(*static_cast<TraceData*>(data)).check(access);
  check_access(*static_cast<TraceData*>(data), access);
  return SANITIZER_PATCH_SUCCESS;
}

GPUCHECK_PATCH gpucheck_malloc(void* data, uint64_t pc, void* block, uint64_t bytes) {
  if (watches_heap(data)) Heap(*static_cast<TraceData*>(data)).allocated(pc, reinterpret_cast<Address>(block), bytes);
  return SANITIZER_PATCH_SUCCESS;
}

GPUCHECK_PATCH gpucheck_free(void* data, uint64_t pc, void* block) {
  if (watches_heap(data)) Heap(*static_cast<TraceData*>(data)).freeing(pc, reinterpret_cast<Address>(block));
  return SANITIZER_PATCH_SUCCESS;
}

GPUCHECK_PATCH gpucheck_local_access(void* data, uint64_t pc, void* offset, uint32_t size, uint32_t flags,
                                     const void* value) {
  if (!is_checked(data, size, flags)) return SANITIZER_PATCH_SUCCESS;
  TraceData& trace = *static_cast<TraceData*>(data);
  follow_staging(data, size, flags, value);
  check_local(trace, {pc, static_cast<uint32_t>(reinterpret_cast<Address>(offset)), size,
                      (flags & SANITIZER_MEMORY_DEVICE_FLAG_READ) != 0,
                      (flags & SANITIZER_MEMORY_DEVICE_FLAG_WRITE) != 0, nullptr});
  return SANITIZER_PATCH_SUCCESS;
}

GPUCHECK_PATCH gpucheck_staged_access(void* data, uint64_t /*pc*/, void* /*offset*/, uint32_t size, uint32_t flags,
                                      const void* value) {
  follow_staging(data, size, flags, value);
  return SANITIZER_PATCH_SUCCESS;
}

GPUCHECK_PATCH gpucheck_async_copy(void* data, uint64_t pc, void* source, uint32_t /*shared*/, uint32_t size,
                                   uint32_t zeros) {
  check_async_source(data, pc, source, size, zeros);
  return SANITIZER_PATCH_SUCCESS;
}

GPUCHECK_PATCH gpucheck_bulk_load(void* data, uint64_t pc, uint64_t source, uint32_t /*shared*/, uint32_t /*barrier*/,
                                  uint32_t chunks_and_mask, uint32_t /*multicast*/) {
  return check_bulk(data, pc, source, chunks_and_mask, true, false);
}

GPUCHECK_PATCH gpucheck_bulk_store(void* data, uint64_t pc, uint64_t destination, uint32_t shared,
                                   uint32_t chunks_and_mask) {
  return check_bulk(data, pc, destination, chunks_and_mask, false, true,
                    static_cast<const Chunk*>(__cvta_shared_to_generic(shared)));
}

GPUCHECK_PATCH gpucheck_bulk_reduce(void* data, uint64_t pc, uint64_t destination, uint32_t /*shared*/,
                                    uint32_t chunks) {
  return check_bulk(data, pc, destination, chunks, true, true);
}

GPUCHECK_PATCH gpucheck_tensor_load(void* data, uint64_t pc, uint64_t map, uint32_t /*shared*/, uint32_t /*barrier*/,
                                    int32_t x, int32_t y, int32_t z, int32_t u, int32_t v, uint32_t rank,
                                    uint32_t /*multicast*/, uint32_t /*mask*/, uint32_t mode) {
  if (is_traced(data) && mode == kTiledLoad && static_cast<TraceData*>(data)->settings.reads_tensor_maps) {
    const int32_t corner[kMaxTensorRank] = {x, y, z, u, v};
    // A kernel may have rewritten the map a moment ago, from another multiprocessor.
    TensorMap copy;
    for (uint32_t i = 0; i < sizeof copy / 4; ++i) copy.words[i] = word_at(map + 4 * i);
    check_tensor_load(*static_cast<TraceData*>(data), pc, copy, corner, rank);
  }
  return SANITIZER_PATCH_SUCCESS;
}

}  // namespace gpucheck::trace
