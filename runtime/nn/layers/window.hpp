// Fits a sliding window to a layer's input.
#pragma once

#include "gpucheck/nn/layers.hpp"

namespace gpucheck::nn::detail {

// Throws unless the input is [channels, height, width] and the window fits in it.
Window fit_window(const Shape& input, size_t size, size_t stride, size_t padding);

// One plane of the window's positions for each channel.
inline Shape output_of(const Window& window, size_t channels) {
  return {channels, static_cast<size_t>(window.out_height), static_cast<size_t>(window.out_width)};
}

}  // namespace gpucheck::nn::detail
