// The first GPU, as the self-test uses it. Every function throws StepFailure.
#pragma once

#include <cstdint>
#include <vector>

#include "driver.hpp"

namespace gpucheck::probe {

using DeviceAddress = uint64_t;

// Of the square matrices. It is no multiple of a warp or of a tile.
inline constexpr int kSide = 67;
inline constexpr size_t kMatrixBytes = sizeof(float) * kSide * kSide;

class Gpu {
 public:
  Gpu();

  // Memory is given back when the process ends.
  DeviceAddress allocate(size_t bytes) const;
  DeviceAddress upload(const std::vector<float>& values) const;
  std::vector<float> download(DeviceAddress from, size_t count) const;

  static bool has_kernel();
  // c = a b, row by row.
  void multiply(DeviceAddress c, DeviceAddress a, DeviceAddress b) const;

  const Driver driver;
};

}  // namespace gpucheck::probe
