// The driver's descriptions of 2D and 3D copies, as the engine's.
#pragma once

#include "backend/cuda/driver.hpp"
#include "engine/engine.hpp"

namespace gpucheck::cuda {

struct SideDescriptor {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  uint64_t x, y, z;
  uint64_t pitch, plane_rows;
};

inline CopySide side_of(const SideDescriptor& side, uint64_t row_bytes, uint64_t rows, uint64_t planes) {
  if (side.type == CU_MEMORYTYPE_ARRAY) return {{0, row_bytes, rows, row_bytes, planes, row_bytes * rows}};
  const uint64_t pitch = side.pitch != 0 ? side.pitch : row_bytes;
  const uint64_t plane_pitch = pitch * (side.plane_rows != 0 ? side.plane_rows : rows);
  const Address base = side.type == CU_MEMORYTYPE_HOST ? address_of(side.host) : side.device;
  return {{base + side.z * plane_pitch + side.y * pitch + side.x, row_bytes, rows, pitch, planes, plane_pitch},
          side.type == CU_MEMORYTYPE_HOST     ? Claim::host
          : side.type == CU_MEMORYTYPE_DEVICE ? Claim::device
                                              : Claim::either};
}

inline Copy copy_of(const CUDA_MEMCPY2D& c) {
  return {side_of({c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, c.dstY, 0, c.dstPitch, 0}, c.WidthInBytes,
                  c.Height, 1),
          side_of({c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, c.srcY, 0, c.srcPitch, 0}, c.WidthInBytes,
                  c.Height, 1)};
}

// For CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER.
template <class Descriptor>
Copy copy_of(const Descriptor& c) {
  return {side_of({c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, c.dstY, c.dstZ, c.dstPitch, c.dstHeight},
                  c.WidthInBytes, c.Height, c.Depth),
          side_of({c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, c.srcY, c.srcZ, c.srcPitch, c.srcHeight},
                  c.WidthInBytes, c.Height, c.Depth)};
}

inline Copy memset_of(Address address, uint64_t row_bytes, uint64_t rows = 1, uint64_t pitch = 0) {
  return {.to = {{address, row_bytes, rows, pitch}, Claim::device}, .is_memset = true};
}

}  // namespace gpucheck::cuda
