// How much scratch memory a unit's kernels need.
#pragma once

#include "pixels/convolve.cuh"
#include "pixels/normalize.cuh"
#include "pixels/weight_gradients.cuh"

namespace gpucheck::nn::pixels {

Rooms<size_t> rooms_for(const Geometry& shape, size_t batch, const Stream& stream) {
  const size_t most_samples = INT32_MAX / 2 / std::max(shape.inputs(1), shape.outputs(1));  // Indices are ints.
  if (gpucheck::detail::precision_of(stream) != ops::Precision::bf16 || ops::gpu_of(stream).architecture < 80 ||
      batch > most_samples) {
    return {};
  }
  const auto filters = static_cast<size_t>(shape.filters);
  const size_t weights = filters * shape.depth();
  const size_t blocks = std::max(divide_up(shape.pixels(batch), std::min(FewChannels::kRows, ManyChannels::kRows)),
                                 PixelPass(shape, batch).grid().blocks);
  return {.packed_weights = weights,
          .factors = kFactors * filters,
          .corrections = kCorrections * filters,
          .channel_shares = 2 * blocks * filters,
          .weight_shares = ShareWeightGradients::most_shares(shape, batch, stream) * weights};
}

}  // namespace gpucheck::nn::pixels
