// What the two images of patches share.
#pragma once

#include <sanitizer_patching.h>

#include "engine/probes/trace_access.hpp"

#define GPUCHECK_PATCH extern "C" __device__ __noinline__ SanitizerPatchResult

namespace gpucheck::trace {

__device__ __forceinline__ bool is_traced(void* data) { return reinterpret_cast<Address>(data) > kNoTraceData; }

__device__ __forceinline__ void follow_staging(void* data, uint32_t size, uint32_t flags, const void* value) {
  if (is_traced(data) && value != nullptr && (flags & SANITIZER_MEMORY_DEVICE_FLAG_READ) == 0) {
    note_staged_value(*static_cast<TraceData*>(data), value, size);
  }
}

// Before 13.5, `zeros` is whatever its register held.
__device__ __forceinline__ void check_async_source(void* data, uint64_t pc, void* source, uint32_t size,
                                                   uint32_t zeros) {
  if (!is_traced(data) || source == nullptr) return;
  TraceData& trace = *static_cast<TraceData*>(data);
  const bool is_known = trace.settings.knows_zero_fill;
  if (is_known) size -= min(size, zeros);
  if (size != 0) check_access(trace, {pc, reinterpret_cast<Address>(source), size, true, false, nullptr, 0, !is_known});
}

}  // namespace gpucheck::trace
