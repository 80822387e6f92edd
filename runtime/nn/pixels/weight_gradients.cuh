// The gradients of several convolutions' weights at once. Each block sums a tile of them over a share of the pixels.
#pragma once

#include <numeric>

#include "pixels/jobs.cuh"
#include "pixels/staging.cuh"

namespace gpucheck::nn::pixels {

// A filter's weights are taken in the order [groups of channels, taps, the group's channels]. A block's taps then
// read the same pixels, which come from its cache.
struct WeightOrder {
  Divisor group, taps;  // A group has up to four pieces.

  WeightOrder() = default;
  explicit WeightOrder(const ops::Window& window)
      : group(std::gcd(4, pieces_in(window.channels))), taps(window.size * window.size) {}

  struct Place {
    int tap, first_channel;
  };
  __device__ Place place_of(int piece) const {
    const auto [rest, within] = group.divide(piece);
    const auto [index, tap] = taps.divide(rest);
    return {tap, (index * group.value + within) * kPiece};
  }
};

// Each warp has 32 weights of the block's 32 filters, and takes 32 pixels in a step.
struct ShareWeightGradients : Needs<80, 9 * 32, 3> {
  static constexpr int kSide = 32, kWarps = kMostThreads / 32;
  static constexpr int kSquarePieces = kSide * kSide / kPiece;
  static constexpr size_t kSharedBytes = kStages * (kWarps + 1) * kSquarePieces * sizeof(uint4);

  float* shares;  // [shares, filters, depth]
  const Bf16 *gradient, *input;
  ops::Window window;
  int channels, filters, depth, pixels;
  int steps;  // in a share
  WeightOrder order;
  Divisor by_size, by_height, by_width;
  Divisor filter_tiles, depth_tiles;

  static int tiles_of(const Geometry& shape) {
    return divide_up(shape.filters, kSide) * divide_up(shape.depth(), kWarps * kSide);
  }
  // Never more for a smaller batch. Short shares would take longer to add up than they save.
  static int most_shares(const Geometry& shape, size_t batch, const Stream& stream) {
    constexpr int kEnoughPixels = 28 * kSide;
    const int fill_gpu = divide_up(kResidentBlocks * ops::gpu_of(stream).multiprocessors, tiles_of(shape));
    return std::min(fill_gpu, divide_up(static_cast<int>(shape.pixels(batch)), kEnoughPixels));
  }

  // The gradient's square comes after those of the warps.
  __device__ static Staged<4> staged(int stage, int square) {
    return {ptx::shared_memory<uint4>() + (stage * (kWarps + 1) + square) * kSquarePieces};
  }

  __device__ static void multiply_stage(float (&sums)[2][4][4], int stage) {
    GPUCHECK_UNROLL
    for (int pixel = 0; pixel < kSide; pixel += 16) {
      uint32_t left[2][4], right[2][4];
      for (int half = 0; half < 2; ++half) {
        ptx::load_matrices_transposed(left[half], staged(stage, kWarps).across_first(pixel, 2 * half));
        ptx::load_matrices_transposed(right[half], staged(stage, warp()).down_first(pixel, 2 * half));
      }
      for (int half = 0; half < 2; ++half) add_products(sums[half], left[half], right);
    }
  }

  __device__ void operator()(int block) const {
    const auto [rest, filter_tile] = filter_tiles.divide(block);
    const auto [share, depth_tile] = depth_tiles.divide(rest);
    const int first_filter = filter_tile * kSide, first_weight = (depth_tile * kWarps + warp()) * kSide;
    const int first_pixel = share * steps * kSide;
    const bool works = first_weight < depth, has_piece = first_weight + kPiece * quad() < depth;
    const WeightOrder::Place place = order.place_of(first_weight / kPiece + quad());
    const Divisor::Result tap = by_size.divide(place.tap);

    const auto start = [&](int step, int stage) {
      if (const int row = 8 * (kWarps - 1 - warp()) + line(); row < kSide) {
        const int pixel = first_pixel + step * kSide + row, filter = first_filter + kPiece * quad();
        const bool is_real = (pixel < pixels) & (filter < filters);
        ptx::start_copy<16>(staged(stage, kWarps).at(row, quad()), gradient + (is_real ? pixel * filters + filter : 0),
                            is_real);
      }
      if (!works) return;
      GPUCHECK_UNROLL
      for (int i = 0; i < kSide / 8; ++i) {
        const int row = 8 * i + line(), pixel = first_pixel + step * kSide + row;
        const auto [strip, out_x] = by_width.divide(pixel);
        const auto [sample, out_y] = by_height.divide(strip);
        const int y = out_y * window.stride + tap.quotient - window.padding;
        const int x = out_x * window.stride + tap.remainder - window.padding;
        const bool is_real = has_piece & (pixel < pixels) & is_within(y, window.height) & is_within(x, window.width);
        const int at = is_real ? ((sample * window.height + y) * window.width + x) * channels + place.first_channel : 0;
        ptx::start_cached_copy(staged(stage, warp()).at(row, quad()), input + at, is_real);
      }
    };
    float sums[2][4][4] = {};
    for_each_stage(ops::lesser(steps, divide_up(pixels - first_pixel, kSide)), start, [&](int stage) {
      if (works) multiply_stage(sums, stage);
    });

    GPUCHECK_UNROLL
    for (int i = 0; i < 16; ++i) {
      const int filter = first_filter + i / 4 * 8 + line(), weight = first_weight + i % 4 * 8 + 2 * quad();
      const float* const pair = sums[i / 8][i % 4] + i / 4 % 2 * 2;
      if (filter >= filters || weight >= depth) continue;
      Pack<2>{pair[0], pair[1]}.store(shares + (share * filters + filter) * depth + weight);
    }
  }
};

struct SumWeightGradients : Needs<80, 128> {
  float* gradient;
  const float* shares;
  int count, filters, channels;
  Divisor depth;
  WeightOrder order;

  __device__ void operator()(int block) const {
    constexpr int kAtOnce = 16;
    const int index = block * kMostThreads + static_cast<int>(threadIdx.x), weights = filters * depth.value;
    if (index >= weights) return;
    float total = 0;
    for (int first = 0; first < count; first += kAtOnce) {
      float each[kAtOnce];
      GPUCHECK_UNROLL
      for (int i = 0; i < kAtOnce; ++i) each[i] = first + i < count ? shares[(first + i) * weights + index] : 0;
      for (const float share : each) total += share;
    }
    const auto [filter, weight] = depth.divide(index);
    const auto [tap, first_channel] = order.place_of(weight / kPiece);
    const int channel = first_channel + weight % kPiece;
    if (channel < channels) gradient[(filter * channels + channel) * order.taps.value + tap] = total;
  }
};

inline void launch_weight_gradients(std::span<const Unit> units, const Stream& stream) {
  using Share = ShareWeightGradients;
  Jobs<Share> sharing;
  Jobs<SumWeightGradients> summing;
  for (const Unit& unit : units) {
    const auto& [window, filters] = unit.shape;
    const int depth = unit.shape.depth(), pixels = static_cast<int>(unit.shape.pixels(unit.batch));
    const int steps = divide_up(pixels, Share::kSide * Share::most_shares(unit.shape, unit.batch, stream));
    const int count = divide_up(pixels, Share::kSide * steps);
    const Out shares = unit.rooms.weight_shares.first(static_cast<size_t>(count) * filters * depth);
    sharing.add({.shares = sharing.declare(writes(shares)),
                 .gradient = sharing.declare(reads(unit.products)),
                 .input = sharing.declare(reads(unit.input)),
                 .window = window,
                 .channels = pieces_in(window.channels) * kPiece,
                 .filters = filters,
                 .depth = depth,
                 .pixels = pixels,
                 .steps = steps,
                 .order = WeightOrder(window),
                 .by_size = Divisor(window.size),
                 .by_height = Divisor(window.out_height),
                 .by_width = Divisor(window.out_width),
                 .filter_tiles = Divisor(divide_up(filters, Share::kSide)),
                 .depth_tiles = Divisor(divide_up(depth, Share::kWarps * Share::kSide))},
                count * Share::tiles_of(unit.shape));
    summing.add({.gradient = summing.declare(writes(unit.weight->gradient.view<float>())),
                 .shares = summing.declare(reads(shares)),
                 .count = count,
                 .filters = filters,
                 .channels = window.channels,
                 .depth = Divisor(depth),
                 .order = WeightOrder(window)},
                divide_up(filters * depth, SumWeightGradients::kMostThreads));
  }
  sharing.launch("share_weight_gradients", stream, Share::kSharedBytes);
  summing.launch("sum_weight_gradients", stream);
}

void weight_gradients(std::span<const Unit> units, const Stream& stream) {
  for_each_launch(units, [&](std::span<const Unit> some) { launch_weight_gradients(some, stream); });
}

}  // namespace gpucheck::nn::pixels
