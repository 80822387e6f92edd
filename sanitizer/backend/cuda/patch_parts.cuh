// What the two images of patches share.
#pragma once

#include <sanitizer_patching.h>

#include "engine/probes/trace_access.hpp"

#define GPUCHECK_PATCH extern "C" __device__ __noinline__ SanitizerPatchResult

namespace gpucheck::trace {

__device__ __forceinline__ bool is_traced(void* data) { return reinterpret_cast<Address>(data) > kNoTraceData; }

static_assert(kMaxInsideWatches < alignof(TraceData));
__device__ __forceinline__ TraceData& trace_of(void* data) {
  return *reinterpret_cast<TraceData*>(reinterpret_cast<Address>(data) & ~Address{alignof(TraceData) - 1});
}
__device__ __forceinline__ InsideData* inside_of(void* data) {
  return trace_of(data).insides[reinterpret_cast<Address>(data) % alignof(TraceData)];
}

__device__ __forceinline__ void follow_staging(void* data, uint32_t size, uint32_t flags, const void* value) {
  if (is_traced(data) && value != nullptr && (flags & SANITIZER_MEMORY_DEVICE_FLAG_READ) == 0) {
    note_staged_value(trace_of(data), value, size);
  }
}

// Before 13.5, `zeros` is whatever its register held.
__device__ __forceinline__ void check_async_source(void* data, uint64_t pc, void* source, uint32_t size,
                                                   uint32_t zeros) {
  if (!is_traced(data) || source == nullptr) return;
  TraceData& trace = trace_of(data);
  const bool is_known = trace.settings.knows_zero_fill;
  if (is_known) size -= min(size, zeros);
  if (size != 0) check_access(trace, {pc, reinterpret_cast<Address>(source), size, true, false, nullptr, 0, !is_known});
}

}  // namespace gpucheck::trace
