#pragma once

#include <sys/mman.h>

#include <optional>

#include "backend/cuda/driver.hpp"
#include "engine/base/extent.hpp"

namespace gpucheck::cuda {

// Host memory that kernels of the current context can write. The pages are ours and are never unmapped, so what was
// written to them can be read after the context is lost or destroyed.
struct MappedMemory {
  std::byte* host;
  Address device;

  static std::optional<MappedMemory> create(size_t bytes) {
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return std::nullopt;
    CUdeviceptr device = 0;
    if (driver().cuMemHostRegister(pages, bytes, CU_MEMHOSTREGISTER_DEVICEMAP) != CUDA_SUCCESS ||
        driver().cuMemHostGetDevicePointer(&device, pages, 0) != CUDA_SUCCESS) {
      munmap(pages, bytes);
      return std::nullopt;
    }
    return MappedMemory{static_cast<std::byte*>(pages), device};
  }
};

}  // namespace gpucheck::cuda
