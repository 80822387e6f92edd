// The index arithmetic that convolution and pooling share.
#pragma once

#include "ops/team.cuh"

namespace gpucheck::nn::ops {

// An index into [planes, height, width], taken apart.
struct Pixel {
  size_t plane;
  int y, x;

  GPUCHECK_KERNEL Pixel(size_t index, int height, int width) {
    const auto area = static_cast<unsigned>(height * width);
    // A GPU divides 32-bit numbers several times faster.
    plane = index >> 32 == 0 ? static_cast<unsigned>(index) / area : index / area;
    const auto within = static_cast<unsigned>(index - plane * area);
    y = static_cast<int>(within / static_cast<unsigned>(width));
    x = static_cast<int>(within) - y * width;
  }
};

// Along one axis, the positions of the window that cover an input coordinate.
struct Covering {
  int first, end;

  GPUCHECK_KERNEL Covering(int coordinate, int positions, const Window& window) {
    const int padded = coordinate + window.padding;
    first = padded < window.size ? 0 : (padded - window.size) / window.stride + 1;
    end = padded / window.stride + 1;
    if (end > positions) end = positions;
  }
};

}  // namespace gpucheck::nn::ops
