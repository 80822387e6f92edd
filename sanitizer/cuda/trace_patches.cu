// What NVIDIA's Sanitizer API calls before each patched instruction. Launches that are not traced have no data.
#include <sanitizer_patching.h>

#include "core/scan.hpp"
#include "core/trace_access.hpp"

namespace gpucheck::trace {
namespace {

constexpr uint32_t kBulkUnitBytes = 16;

__device__ __forceinline__ void check(void* data, uint64_t pc, Address address, uint32_t size, bool reads, bool writes,
                                      const void* stored) {
  check_access(*static_cast<TraceData*>(data), {pc, address, size, reads, writes, stored});
}

__device__ SanitizerPatchResult check_bulk(void* data, uint64_t pc, Address address, uint32_t units, bool reads,
                                           bool writes, const Chunk* stored = nullptr) {
  if (data == nullptr) return SANITIZER_PATCH_SUCCESS;
  for (uint32_t unit = 0; unit < units; ++unit) {
    check(data, pc, address + uint64_t{unit} * kBulkUnitBytes, kBulkUnitBytes, reads, writes,
          stored != nullptr ? stored + unit : nullptr);
  }
  return SANITIZER_PATCH_SUCCESS;
}

}  // namespace

extern "C" __device__ __noinline__ SanitizerPatchResult gpucheck_global_access(void* data, uint64_t pc, void* address,
                                                                               uint32_t size, uint32_t flags,
                                                                               const void* value) {
  if (data == nullptr || size == 0 || (flags & SANITIZER_MEMORY_DEVICE_FLAG_PREFETCH) != 0) {
    return SANITIZER_PATCH_SUCCESS;
  }
  const bool reads = (flags & SANITIZER_MEMORY_DEVICE_FLAG_READ) != 0;
  const bool writes = (flags & SANITIZER_MEMORY_DEVICE_FLAG_WRITE) != 0;
  check_access(*static_cast<TraceData*>(data),
               {pc, reinterpret_cast<Address>(address), size, reads, writes, reads ? nullptr : value});
  return SANITIZER_PATCH_SUCCESS;
}

extern "C" __device__ __noinline__ SanitizerPatchResult gpucheck_async_copy(void* data, uint64_t pc, void* source,
                                                                            uint32_t /*shared*/, uint32_t size) {
  if (data != nullptr && source != nullptr && size != 0) {
    check(data, pc, reinterpret_cast<Address>(source), size, true, false, nullptr);
  }
  return SANITIZER_PATCH_SUCCESS;
}

extern "C" __device__ __noinline__ SanitizerPatchResult gpucheck_bulk_load(void* data, uint64_t pc, uint64_t source,
                                                                           uint32_t /*shared*/, uint32_t /*barrier*/,
                                                                           uint32_t units_and_mask,
                                                                           uint32_t /*multicast*/) {
  return check_bulk(data, pc, source, units_and_mask & 0xFFFF, true, false);
}

extern "C" __device__ __noinline__ SanitizerPatchResult gpucheck_bulk_store(void* data, uint64_t pc,
                                                                            uint64_t destination, uint32_t shared,
                                                                            uint32_t units) {
  return check_bulk(data, pc, destination, units, false, true,
                    static_cast<const Chunk*>(__cvta_shared_to_generic(shared)));
}

extern "C" __device__ __noinline__ SanitizerPatchResult gpucheck_bulk_reduce(void* data, uint64_t pc,
                                                                             uint64_t destination, uint32_t /*shared*/,
                                                                             uint32_t units) {
  return check_bulk(data, pc, destination, units, true, true);
}

}  // namespace gpucheck::trace
