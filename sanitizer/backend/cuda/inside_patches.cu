// The patches that watch shared memory and barriers. They are an image of their own, loaded only when they are wanted.
#include "backend/cuda/patch_parts.cuh"
#include "engine/probes/inside_shadow.hpp"

namespace gpucheck::inside {
namespace {

// SANITIZER_CUDA_BARRIER_CP_ASYNC_ARRIVE and its _NO_INC, which older headers lack.
constexpr uint32_t kCopiesArrive = 8, kCopiesArriveCounted = 9;
constexpr uint32_t kMatrixRows = 8;
// Above these bits is the block's rank in its cluster.
constexpr uint32_t kOffsetMask = (1 << 24) - 1;

template <class Step>
__device__ __forceinline__ SanitizerPatchResult with_watch(void* data, uint64_t pc, Step step) {
  if (!trace::is_traced(data)) return SANITIZER_PATCH_SUCCESS;
  TraceData& trace = *static_cast<TraceData*>(data);
  const Identity who{(uint64_t{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x,
                     uint64_t{gridDim.x} * gridDim.y * gridDim.z,
                     (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x,
                     blockDim.x * blockDim.y * blockDim.z};
  InsideData* tables = tables_of(trace, pc, who);
  if (tables == nullptr) return SANITIZER_PATCH_SUCCESS;
  if (trace.settings.counts_work) trace::count_for_warp(trace.work);
  step(Watch(*tables, who));
  return SANITIZER_PATCH_SUCCESS;
}

__device__ __forceinline__ uint32_t offset_of(void* shared) {
  return static_cast<uint32_t>(reinterpret_cast<Address>(shared)) & kOffsetMask;
}

}  // namespace

// An instruction has one patch, so this and the next also do the work of those whose place they take.
GPUCHECK_PATCH gpucheck_shared_access(void* data, uint64_t pc, void* offset, uint32_t size, uint32_t flags,
                                      const void* value) {
  trace::follow_staging(data, size, flags, value);
  const bool loads = (flags & SANITIZER_MEMORY_DEVICE_FLAG_READ) != 0;
  const bool writes = (flags & SANITIZER_MEMORY_DEVICE_FLAG_WRITE) != 0;
  if (!loads && !writes) return SANITIZER_PATCH_SUCCESS;
  return with_watch(data, pc, [&](const Watch& watch) {
    Access access{pc, offset_of(offset), size, SharedTouch::atomic};
    if (!writes) {
      access.touch = SharedTouch::read;
      // Release 13.0 leaves this mask 0, and the load then goes unchecked.
      if (value != nullptr) access.used_bytes = *static_cast<const uint32_t*>(value);
    } else if (!loads && value != nullptr) {
      access.touch = SharedTouch::write;
      access.stored = value;
    }
    check_access(watch, access);
  });
}

GPUCHECK_PATCH gpucheck_copy_to_shared(void* data, uint64_t pc, void* source, uint32_t shared, uint32_t size,
                                       uint32_t zeros) {
  trace::check_async_source(data, pc, source, size, zeros);
  return with_watch(data, pc, [&](const Watch& watch) {
    check_access(watch, {.pc = pc,
                         .offset = shared & kOffsetMask,
                         .size = size,
                         .touch = SharedTouch::copy,
                         .source = reinterpret_cast<Address>(source)});
  });
}

GPUCHECK_PATCH gpucheck_matrix_access(void* data, uint64_t pc, uint32_t shared, uint32_t size, uint32_t flags,
                                      uint32_t matrices, const void* /*value*/) {
  return with_watch(data, pc, [&](const Watch& watch) {
    // The addresses of the other lanes are ignored, and may be anything.
    if (watch.lane() >= kMatrixRows * matrices) return;
    const bool writes = (flags & SANITIZER_MEMORY_DEVICE_FLAG_WRITE) != 0;
    // A row's values are spread over several lanes, and unknown here.
    check_access(watch, {.pc = pc,
                         .offset = shared & kOffsetMask,
                         .size = size,
                         .touch = writes ? SharedTouch::write : SharedTouch::read,
                         .source = Address{watch.thread} * kMaxAccessBytes,
                         .is_matrix = true});
  });
}

GPUCHECK_PATCH gpucheck_barrier(void* data, uint64_t pc, uint32_t name, uint32_t threads, uint32_t flags) {
  return with_watch(data, pc, [&](const Watch& watch) {
    reach_barrier(watch, pc, name, threads, (flags & SANITIZER_BARRIER_FLAG_UNALIGNED_ALLOWED) == 0);
  });
}

GPUCHECK_PATCH gpucheck_sync_warp(void* data, uint64_t pc, uint32_t mask) {
  return with_watch(data, pc, [&](const Watch& watch) { sync_warp(watch, pc, mask); });
}

GPUCHECK_PATCH gpucheck_mbarrier(void* data, uint64_t pc, void* barrier, uint32_t kind) {
  return with_watch(data, pc, [&](const Watch& watch) {
    switch (kind) {
      case SANITIZER_CUDA_BARRIER_INIT: return make_mbarrier(watch, offset_of(barrier));
      case SANITIZER_CUDA_BARRIER_INVALIDATE: return;
      case SANITIZER_CUDA_BARRIER_WAIT: return wait_at_mbarrier(watch, offset_of(barrier));
      case kCopiesArrive:
      case kCopiesArriveCounted: return tie_copies_to_mbarrier(watch, offset_of(barrier));
      default: return arrive_at_mbarrier(watch, offset_of(barrier));
    }
  });
}

GPUCHECK_PATCH gpucheck_copies_arrive(void* data, uint64_t pc, uint32_t barrier) {
  return with_watch(data, pc, [&](const Watch& watch) { tie_copies_to_mbarrier(watch, barrier & kOffsetMask); });
}

GPUCHECK_PATCH gpucheck_commit_copies(void* data, uint64_t pc) {
  return with_watch(data, pc, [](const Watch& watch) { commit_copies(watch); });
}

GPUCHECK_PATCH gpucheck_wait_for_copies(void* data, uint64_t pc, uint32_t pending) {
  return with_watch(data, pc, [&](const Watch& watch) { wait_for_copies(watch, pending); });
}

}  // namespace gpucheck::inside
