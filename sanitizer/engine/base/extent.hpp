#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/base/host_device.hpp"

namespace gpucheck {

using Address = uint64_t;

inline constexpr uint64_t kDevicePageBytes = 2 << 20;
inline constexpr uint64_t kHostPageBytes = 4096;
inline constexpr uint64_t kNullPageBytes = 1 << 20;  // below this, a pointer is null plus an index

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

template <class T = void>
GPUCHECK_HOST_DEVICE T* pointer_to(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

// The bytes of a 1D, 2D or 3D operand.
struct Extent {
  Address address = 0;
  uint64_t row_bytes = 0;
  uint64_t rows = 1;
  uint64_t pitch = 0;
  uint64_t planes = 1;
  uint64_t plane_pitch = 0;

  GPUCHECK_HOST_DEVICE uint64_t bytes() const { return row_bytes * rows * planes; }

  GPUCHECK_HOST_DEVICE Address row_address(uint64_t index) const {
    return planes == 1 ? address + index * pitch : address + index / rows * plane_pitch + index % rows * pitch;
  }

  bool empty() const { return row_bytes == 0 || rows == 0 || planes == 0; }
  bool is_contiguous() const { return rows == 1 && planes == 1; }

  // One past the last byte. It saturates, since a negative size that was cast to size_t must not wrap back inside.
  Address end() const {
    if (empty()) return address;
    uint64_t in_planes = 0;
    uint64_t in_rows = 0;
    Address end = address;
    const bool wraps = __builtin_mul_overflow(planes - 1, plane_pitch, &in_planes) ||
                       __builtin_mul_overflow(rows - 1, pitch, &in_rows) ||
                       __builtin_add_overflow(end, in_planes, &end) || __builtin_add_overflow(end, in_rows, &end) ||
                       __builtin_add_overflow(end, row_bytes, &end);
    return wraps ? UINT64_MAX : end;
  }

  // The same bytes in as few dimensions as will do.
  Extent simplified() const {
    Extent flat = *this;
    if (flat.plane_pitch == 0 && !empty()) flat.planes = 1;
    for (int pass = 0; pass < 2; ++pass) {
      if (flat.rows == 1 || flat.pitch == flat.row_bytes) {
        flat = {address, flat.row_bytes * flat.rows, flat.planes, flat.plane_pitch};
      } else if (flat.plane_pitch == flat.rows * flat.pitch) {
        flat = {address, flat.row_bytes, flat.rows * flat.planes, flat.pitch};
      }
    }
    return flat;
  }
};

// Whether they meet, gaps between rows included.
inline bool spans_meet(const Extent& a, const Extent& b) { return a.address < b.end() && b.address < a.end(); }

}  // namespace gpucheck
