// BatchNorm's passes over the pixels, with a residual block's sum and the activation.
#pragma once

#include "ops/activation.cuh"
#include "pixels/statistics.cuh"

namespace gpucheck::nn::pixels {

// A thread has the same piece of a few pixels, so it loads its channels' factors once.
struct PixelPass : Needs<80, 256> {
  static constexpr int kEach = 4;
  using Piece = Pack<kPiece>;
  int pixels, filters;
  Divisor pieces;
  int rows;  // pixels that the block takes at once

  PixelPass(const Geometry& shape, size_t batch)
      : pixels(static_cast<int>(shape.pixels(batch))),
        filters(shape.filters),
        pieces(pieces_in(filters)),
        rows(kMostThreads / pieces.value) {}

  ops::Grid grid(size_t shared_bytes = 0) const {
    return {static_cast<size_t>(divide_up(pixels, kEach * rows)), rows * pieces.value, shared_bytes};
  }

  __device__ int own_row() const { return pieces.divide(static_cast<int>(threadIdx.x)).quotient; }
  __device__ int own_channel() const { return pieces.divide(static_cast<int>(threadIdx.x)).remainder * kPiece; }
  __device__ int pixel(int i) const { return (static_cast<int>(blockIdx.x) * kEach + i) * rows + own_row(); }
  __device__ Piece factor(const float* table, int row) const {
    return Piece::at(table + row * filters + own_channel());
  }

  // Zeros beyond the last pixel, or if there are no values.
  struct Loaded {
    uint4 words[kEach];
    __device__ Piece operator[](int i) const { return Piece::at(reinterpret_cast<const Bf16*>(&words[i])); }
  };
  __device__ Loaded load(const Bf16* values) const {
    Loaded loaded;
    GPUCHECK_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const bool is_real = values != nullptr && pixel(i) < pixels;
      loaded.words[i] =
          is_real ? *reinterpret_cast<const uint4*>(values + pixel(i) * filters + own_channel()) : uint4{};
    }
    return loaded;
  }
  __device__ void store(Bf16* values, int i, const Piece& piece) const {
    if (pixel(i) < pixels) piece.store(values + pixel(i) * filters + own_channel());
  }

  // Calls visit(function, j) for a piece. The usual function then has a loop of its own, with no branch in it.
  template <class Visit>
  __device__ static void for_each_channel(Nonlinearity function, Visit visit) {
    if (function == Nonlinearity::relu) {
      GPUCHECK_UNROLL
      for (int j = 0; j < kPiece; ++j) visit(Nonlinearity::relu, j);
    } else if (function != Nonlinearity::none) {
      GPUCHECK_UNROLL
      for (int j = 0; j < kPiece; ++j) visit(function, j);
    }
  }
};

// The term may be null. With factors of its own, it is normalized too.
struct Normalize : PixelPass {
  Nonlinearity function;

  __device__ void operator()(Bf16* output, const Bf16* products, const float* factors, const Bf16* term,
                             const float* term_factors) const {
    const Loaded own = load(products), added = load(term);
    const Piece gain = factor(factors, kGain);
    Piece shift = factor(factors, kShift), term_gain{1, 1, 1, 1, 1, 1, 1, 1};
    if (term_factors != nullptr) {
      term_gain = factor(term_factors, kGain);
      const Piece term_shift = factor(term_factors, kShift);
      for (int j = 0; j < kPiece; ++j) shift[j] += term_shift[j];
    }
    GPUCHECK_UNROLL
    for (int i = 0; i < kEach; ++i) {
      Piece values = own[i];
      const Piece other = added[i];
      for (int j = 0; j < kPiece; ++j) values[j] = values[j] * gain[j] + (other[j] * term_gain[j] + shift[j]);
      for_each_channel(function, [&](Nonlinearity known, int j) { values[j] = ops::apply(known, values[j]); });
      store(output, i, values);
    }
  }
};

// The output is null if there is no function.
struct ShareGradient : PixelPass {
  Nonlinearity function;

  size_t shared_bytes() const { return 2 * rows * filters * sizeof(float); }

  __device__ void operator()(float* shares, Bf16* gradient, const Bf16* products, const Bf16* output,
                             const float* factors) const {
    const Loaded gradients = load(gradient), own = load(products), outputs = load(output);
    const Piece mean = factor(factors, kMean);
    Piece plain{}, weighted{};
    GPUCHECK_UNROLL
    for (int i = 0; i < kEach; ++i) {
      Piece values = gradients[i];
      const Piece product = own[i], result = outputs[i];
      for_each_channel(
          function, [&](Nonlinearity known, int j) { values[j] = ops::apply_backward(known, result[j], values[j]); });
      if (output != nullptr) store(gradient, i, values);
      for (int j = 0; j < kPiece; ++j) {
        plain[j] += values[j];
        weighted[j] += values[j] * (product[j] - mean[j]);
      }
    }
    float* const of_rows = ptx::shared_memory<float>();  // [two sums, rows, filters]
    plain.store(of_rows + own_row() * filters + own_channel());
    weighted.store(of_rows + (rows + own_row()) * filters + own_channel());
    __syncthreads();
    for (int index = static_cast<int>(threadIdx.x); index < 2 * filters; index += static_cast<int>(blockDim.x)) {
      const int which = index < filters ? 0 : 1, channel = index - which * filters;
      float total = 0;
      GPUCHECK_UNROLL_SOME
      for (int row = 0; row < rows; ++row) total += of_rows[(which * rows + row) * filters + channel];
      shares[2 * (channel * gridDim.x + blockIdx.x) + which] = total;
    }
  }
};

struct NormalizeBackward : PixelPass {
  __device__ void operator()(Bf16* products, const Bf16* gradient, const float* factors,
                             const float* corrections) const {
    const Loaded gradients = load(gradient), own = load(products);
    const Piece gain = factor(factors, kGain), slope = factor(corrections, kSlope);
    const Piece offset = factor(corrections, kOffset);
    GPUCHECK_UNROLL
    for (int i = 0; i < kEach; ++i) {
      Piece values = gradients[i];
      const Piece product = own[i];
      for (int j = 0; j < kPiece; ++j) values[j] = values[j] * gain[j] + (product[j] * slope[j] + offset[j]);
      store(products, i, values);
    }
  }
};

inline void normalize_with(const Unit& unit, View<const Bf16> term, In term_factors, Nonlinearity function,
                           const Stream& stream) {
  const Normalize kernel{PixelPass(unit.shape, unit.batch), function};
  ops::launch_blocks("normalize_pixels", stream, kernel.grid(), kernel, writes(unit.output.view()),
                     reads(unit.products), reads(unit.rooms.factors), reads(term), reads(term_factors));
}

void normalize(const Unit& unit, Nonlinearity function, const Stream& stream) {
  normalize_with(unit, {}, {}, function, stream);
}

void normalize_and_add(const Unit& unit, View<const Bf16> term, Nonlinearity function, const Stream& stream) {
  normalize_with(unit, term, {}, function, stream);
}

void normalize_and_add(const Unit& unit, const Unit& shortcut, Nonlinearity function, const Stream& stream) {
  normalize_with(unit, shortcut.products, shortcut.rooms.factors, function, stream);
}

void normalize_backward(const Unit& unit, Nonlinearity function, const Stream& stream) {
  const PixelPass pass(unit.shape, unit.batch);
  const ShareGradient sharing{pass, function};
  const Out shares = channel_shares(unit, pass.grid().blocks);
  const bool has_function = function != Nonlinearity::none;
  ops::launch_blocks("share_pixel_gradients", stream, pass.grid(sharing.shared_bytes()), sharing, writes(shares),
                     TypedOperand(unit.output_gradient, has_function ? Access::updates : Access::reads),
                     reads(unit.products), reads(has_function ? unit.output : View<Bf16>()), reads(unit.rooms.factors));
  take_statistics_backward(unit, shares, stream);
  ops::launch_blocks("normalize_pixels_backward", stream, pass.grid(), NormalizeBackward{pass},
                     updates(unit.products.view()), reads(unit.output_gradient), reads(unit.rooms.factors),
                     reads(unit.rooms.corrections));
}

}  // namespace gpucheck::nn::pixels
