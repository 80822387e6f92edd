// A convolution with its BatchNorm, on a GPU, over activations that are [batch, height, width, channels] in bf16.
#pragma once

#include <algorithm>
#include <span>

#include "ops/ops.hpp"

namespace gpucheck::nn::pixels {

using ops::Bf16;
using ops::In;
using ops::Nonlinearity;
using ops::Out;

// The channels that move in one access. Zeros fill up a pixel's last piece.
inline constexpr int kPiece = 8;
inline constexpr int kLongestStride = 4;
constexpr int pieces_in(int channels) { return (channels + kPiece - 1) / kPiece; }

inline View<Bf16> as_bf16(Out floats) {
  return {floats.device(), reinterpret_cast<Bf16*>(floats.data()), 2 * floats.size()};
}

inline bool suits(const ops::Window& window, size_t filters) {
  constexpr size_t kMostChannels = 1024;
  constexpr int kLargestWindow = 11;
  const auto channels = static_cast<size_t>(window.channels);
  if (filters % kPiece != 0 || std::max(channels, filters) > kMostChannels ||
      std::max(window.size, window.padding) > kLargestWindow || window.stride > kLongestStride) {
    return false;
  }
  // With more arithmetic for each value than 3 x 3 over 128 channels, cuDNN gains more than its transposes cost.
  constexpr size_t kFewestForCudnn = 128;
  const auto taps = static_cast<size_t>(window.size) * window.size;
  return std::min(channels, filters) < kFewestForCudnn ||
         taps * channels * filters <= 9 * kFewestForCudnn / 2 * (channels + filters);
}

struct Geometry {
  ops::Window window;
  int filters;

  size_t pixels(size_t batch) const { return batch * window.out_height * window.out_width; }
  size_t outputs(size_t batch) const { return pixels(batch) * filters; }
  size_t inputs(size_t batch) const {
    return batch * window.height * window.width * pieces_in(window.channels) * kPiece;
  }
  // The weights of one filter.
  int depth() const { return window.size * window.size * pieces_in(window.channels) * kPiece; }
};

// A unit's scratch memory.
template <class T>
struct Rooms {
  T packed_weights;
  T factors, corrections;
  T channel_shares, weight_shares;
};

// What the passes over one convolution and its BatchNorm work on.
struct Unit {
  Geometry shape;
  size_t batch;
  bool measures;  // the batch, or else goes by the running statistics
  Parameter *weight, *bias;
  Parameter *gain, *shift;  // BatchNorm's weight and bias
  ops::Running running;
  View<Bf16> input;
  View<Bf16> products;  // The bias is left out, and goes into the mean. Their gradient later takes their place.
  View<Bf16> output, output_gradient;
  Rooms<Out> rooms;
};

// rooms.cuh: the floats for batches up to this one. None unless the stream is in bf16, on a GPU that suits.
Rooms<size_t> rooms_for(const Geometry& shape, size_t batch, const Stream& stream);

// planes.cuh: from and to the [batch, channels, height, width] of other layers.
void from_planes(View<Bf16> to, In planes, int channels, const Pass& pass);
void to_planes(Out planes, View<const Bf16> from, int channels, const Pass& pass);

// packed_weights.cuh: before any convolution.
void pack_weights(std::span<const Unit> units, const Stream& stream);

// convolve.cuh. The first call also takes the statistics.
void convolve(const Unit& unit, const Stream& stream);
// `term`, unless empty, is added. It may be `input_gradient` itself.
void convolve_backward(View<Bf16> input_gradient, View<const Bf16> term, const Unit& unit, const Stream& stream);

// normalize.cuh: the function comes last.
void normalize(const Unit& unit, Nonlinearity function, const Stream& stream);
void normalize_and_add(const Unit& unit, View<const Bf16> term, Nonlinearity function, const Stream& stream);
void normalize_and_add(const Unit& unit, const Unit& shortcut, Nonlinearity function, const Stream& stream);
// Takes the output's gradient back through the function in place. It gives all parameters' gradients but the weight's.
void normalize_backward(const Unit& unit, Nonlinearity function, const Stream& stream);

// weight_gradients.cuh: after every normalize_backward().
void weight_gradients(std::span<const Unit> units, const Stream& stream);

}  // namespace gpucheck::nn::pixels
