// A convolution, or the gradient of its input, as a product whose left factor is gathered on its way to shared memory.
#pragma once

#include "pixels/staging.cuh"
#include "pixels/statistics.cuh"

namespace gpucheck::nn::pixels {

// Which pixels of a source, and which taps of the kernel, make each pixel of a target. Going back through a stride, the
// targets fall into phases by their remainders, and each phase meets only some of the taps.
struct Gather {
  // One phase along one axis. Position p and tap t read the source at origin + p * source_step + t.
  struct Axis {
    int positions, taps;
    int origin, first_tap;
    Divisor by_positions, by_taps;

    Axis() = default;
    Axis(int position_count, int tap_count, int source_origin, int tap_origin)
        : positions(position_count),
          taps(tap_count),
          origin(source_origin),
          first_tap(tap_origin),
          by_positions(std::max(positions, 1)),
          by_taps(std::max(taps, 1)) {}
  };
  struct Image {
    int height, width, channels;
  };

  int batch, size;
  Image source, target;
  int source_step, tap_step;
  Divisor phases;  // along each axis
  Divisor pieces;  // of a source's pixel
  Axis down[kLongestStride], across[kLongestStride];

  static Gather forward(const Unit& unit) {
    const ops::Window& window = unit.shape.window;
    return {static_cast<int>(unit.batch),
            window.size,
            {window.height, window.width, pieces_in(window.channels) * kPiece},
            {window.out_height, window.out_width, unit.shape.filters},
            window.stride,
            1,
            Divisor(1),
            Divisor(pieces_in(window.channels)),
            {Axis(window.out_height, window.size, -window.padding, 0)},
            {Axis(window.out_width, window.size, -window.padding, 0)}};
  }

  static Gather backward(const Unit& unit) {
    const ops::Window& window = unit.shape.window;
    const int stride = window.stride;
    Gather gather = forward(unit);
    std::swap(gather.source, gather.target);
    gather.source_step = 1;
    gather.tap_step = -stride;
    gather.phases = Divisor(stride);
    gather.pieces = Divisor(pieces_in(unit.shape.filters));
    for (int phase = 0; phase < stride; ++phase) {
      const int lowest_tap = (phase + window.padding) % stride;
      const int taps = divide_up(window.size - lowest_tap, stride);
      const auto axis = [&](int side) {
        return Axis(divide_up(side - phase, stride), taps, (phase + window.padding) / stride - (taps - 1),
                    lowest_tap + (taps - 1) * stride);
      };
      gather.down[phase] = axis(window.height);
      gather.across[phase] = axis(window.width);
    }
    return gather;
  }
};

// A block takes a tile of one phase's pixels and of the target's channels. Each warp has 32 channels of some bands of
// 16 pixels, and a step takes `kPieces` of the depth.
template <int kWarpsDown, int kWarpsAcross, int kBands, int kPieces>
struct Convolve : Needs<80, 32 * kWarpsDown * kWarpsAcross> {
  static constexpr int kThreads = 32 * kWarpsDown * kWarpsAcross;
  static constexpr int kRows = 16 * kBands * kWarpsDown, kColumns = 32 * kWarpsAcross;
  static constexpr int kRowsAtOnce = kThreads / kPieces;  // that the block copies
  static constexpr int kStagePieces = (kRows + kColumns) * kPieces;
  static constexpr size_t kSharedBytes = kStages * kStagePieces * sizeof(uint4) + kThreads * sizeof(float2);
  using Sums = float[kBands][4][4];

  Gather gather;
  Divisor strips;  // of the target's channels
  int row_tiles;

  struct Tile {
    const Gather::Axis &down, &across;
    int phase_y, phase_x;
    int index, first_column;
    int rows;  // of the phase
  };
  struct Position {
    int sample, y, x;
  };

  __device__ Tile own_tile() const {
    const auto [among_rows, strip] = strips.divide(static_cast<int>(blockIdx.x));
    const auto [rest, phase_x] = gather.phases.divide(among_rows);
    const auto [index, phase_y] = gather.phases.divide(rest);
    const Gather::Axis &down = gather.down[phase_y], &across = gather.across[phase_x];
    return {down, across, phase_y, phase_x, index, strip * kColumns, gather.batch * down.positions * across.positions};
  }
  __device__ static Position position_of(const Tile& tile, int row) {
    const auto [rest, x] = tile.across.by_positions.divide(row);
    const auto [sample, y] = tile.down.by_positions.divide(rest);
    return {sample, y, x};
  }
  __device__ static int warp_row() { return warp() / kWarpsAcross * 16 * kBands; }
  __device__ static int warp_column() { return warp() % kWarpsAcross * 32; }
  __device__ static Staged<kPieces> staged(int stage) { return {ptx::shared_memory<uint4>() + stage * kStagePieces}; }

  __device__ static void multiply_stage(Sums& sums, int stage) {
    GPUCHECK_UNROLL
    for (int piece = 0; piece < kPieces; piece += 2) {
      uint32_t right[2][4];
      for (int half = 0; half < 2; ++half) {
        ptx::load_matrices(right[half], staged(stage).across_first(kRows + warp_column() + 16 * half, piece));
      }
      uint32_t left[kBands][4];
      GPUCHECK_UNROLL
      for (int band = 0; band < kBands; ++band) {
        ptx::load_matrices(left[band], staged(stage).down_first(warp_row() + 16 * band, piece));
      }
      GPUCHECK_UNROLL
      for (int band = 0; band < kBands; ++band) add_products(sums[band], left[band], right);
    }
  }

  __device__ void multiply(Sums& sums, const Tile& tile, const Bf16* source, const Bf16* weights) const {
    constexpr int kOwnRows = kRows / kRowsAtOnce;
    constexpr int kNowhere = INT32_MIN / 2;
    static_assert(kRows % kRowsAtOnce == 0 && kColumns % kRowsAtOnce == 0);
    const int own_row = static_cast<int>(threadIdx.x / kPieces), own_piece = static_cast<int>(threadIdx.x % kPieces);
    const auto [height, width, channels] = gather.source;
    int top[kOwnRows], left[kOwnRows], corner[kOwnRows];
    GPUCHECK_UNROLL
    for (int i = 0; i < kOwnRows; ++i) {
      const int row = tile.index * kRows + i * kRowsAtOnce + own_row;
      const Position at = position_of(tile, ops::lesser(row, tile.rows - 1));
      const int y = tile.down.origin + at.y * gather.source_step;
      top[i] = row < tile.rows ? y : kNowhere;
      left[i] = tile.across.origin + at.x * gather.source_step;
      corner[i] = ((at.sample * height + y) * width + left[i]) * channels;
    }

    const int depth = tile.down.taps * tile.across.taps * gather.pieces.value;
    const auto start = [&](int step, int stage) {
      const auto [tap, piece] = gather.pieces.divide(step * kPieces + own_piece);
      const auto [tap_y, tap_x] = tile.across.by_taps.divide(tap);
      const bool has_tap = tap_y < tile.down.taps;
      const int from_corner = (tap_y * gather.source.width + tap_x) * gather.source.channels + piece * kPiece;
      GPUCHECK_UNROLL
      for (int i = 0; i < kOwnRows; ++i) {
        const bool is_real =
            has_tap & is_within(top[i] + tap_y, gather.source.height) & is_within(left[i] + tap_x, gather.source.width);
        ptx::start_cached_copy(staged(stage).at(i * kRowsAtOnce + own_row, own_piece),
                               source + (is_real ? corner[i] + from_corner : 0), is_real);
      }
      const int kernel_tap = (tile.down.first_tap + tap_y * gather.tap_step) * gather.size + tile.across.first_tap +
                             tap_x * gather.tap_step;
      GPUCHECK_UNROLL
      for (int first = 0; first < kColumns; first += kRowsAtOnce) {
        const int column = tile.first_column + tiles::shuffled(first + own_row);
        const bool is_real = has_tap & (column < gather.target.channels);
        const int at = (column * gather.size * gather.size + kernel_tap) * gather.source.channels + piece * kPiece;
        ptx::start_copy<16>(staged(stage).at(kRows + first + own_row, own_piece), weights + (is_real ? at : 0),
                            is_real);
      }
    };
    for_each_stage(divide_up(depth, kPieces), start, [&](int stage) { multiply_stage(sums, stage); });
  }

  // Where the lane's piece of that half of a band goes. Negative if it is beyond the target.
  __device__ int place_of(const Tile& tile, int half_band) const {
    const int row = tile.index * kRows + warp_row() + 8 * half_band + line();
    const int column = tile.first_column + warp_column() + kPiece * quad();
    if (row >= tile.rows || column >= gather.target.channels) return -1;
    const Position at = position_of(tile, row);
    const int y = at.y * gather.phases.value + tile.phase_y, x = at.x * gather.phases.value + tile.phase_x;
    return ((at.sample * gather.target.height + y) * gather.target.width + x) * gather.target.channels + column;
  }

  // Of the rounded values, since those are what will be standardized. Rows beyond the target hold zeros.
  __device__ void share_moments(float* shares, const Tile& tile, const Sums& sums) const {
    Pack<kPiece> plain{}, squares{};
    GPUCHECK_UNROLL
    for (int i = 0; i < 2 * kBands; ++i) {
      uint4 rounded;
      tiles::piece_of(sums[i / 2], 0, i % 2).store(reinterpret_cast<Bf16*>(&rounded));
      const auto values = Pack<kPiece>::at(reinterpret_cast<const Bf16*>(&rounded));
      for (int j = 0; j < kPiece; ++j) {
        plain[j] += values[j];
        squares[j] += values[j] * values[j];
      }
    }
    auto* const of_warps = reinterpret_cast<float2*>(staged(kStages).first);
    of_warps[32 * warp() + kPiece * quad() + line()] = {tiles::sum_lines(plain), tiles::sum_lines(squares)};
    __syncthreads();
    const int own = static_cast<int>(threadIdx.x);
    if (own >= kColumns || tile.first_column + own >= gather.target.channels) return;
    float2 total{};
    for (int down = 0; down < kWarpsDown; ++down) {
      const float2 each = of_warps[down * kColumns + own];
      total = {total.x + each.x, total.y + each.y};
    }
    reinterpret_cast<float2*>(shares)[(tile.first_column + own) * row_tiles + tile.index] = total;
  }

  __device__ void operator()(Bf16* target, float* shares, const Bf16* source, const Bf16* weights,
                             const Bf16* term) const {
    const Tile tile = own_tile();
    if (tile.index * kRows >= tile.rows || (term == target && tile.down.taps * tile.across.taps == 0)) return;
    Sums sums = {};
    multiply(sums, tile, source, weights);
    int places[2 * kBands];
    uint4 terms[2 * kBands];  // All are loaded first: the compiler could not move a load above a store to the target.
    GPUCHECK_UNROLL
    for (int i = 0; i < 2 * kBands; ++i) {
      places[i] = place_of(tile, i);
      terms[i] = term != nullptr && places[i] >= 0 ? *reinterpret_cast<const uint4*>(term + places[i]) : uint4{};
    }
    GPUCHECK_UNROLL
    for (int i = 0; i < 2 * kBands; ++i) {
      Pack<kPiece> values = tiles::piece_of(sums[i / 2], 0, i % 2);
      const auto added = Pack<kPiece>::at(reinterpret_cast<const Bf16*>(&terms[i]));
      for (int j = 0; j < kPiece; ++j) values[j] += added[j];
      if (places[i] >= 0) values.store(target + places[i]);
    }
    if (shares != nullptr) share_moments(shares, tile, sums);
  }
};

using FewChannels = Convolve<4, 1, 3, 4>;
using ManyChannels = Convolve<2, 2, 3, 8>;

// Calls launch(kernel, grid) with the tiles that suit the target.
template <class Launch>
void plan_convolution(const Gather& gather, Launch launch) {
  const auto plan = [&]<class Kernel>(Kernel kernel) {
    kernel.gather = gather;
    kernel.strips = Divisor(divide_up(gather.target.channels, Kernel::kColumns));
    kernel.row_tiles = divide_up(gather.batch * gather.down[0].positions * gather.across[0].positions, Kernel::kRows);
    const int blocks = kernel.row_tiles * gather.phases.value * gather.phases.value * kernel.strips.value;
    launch(kernel, ops::Grid{static_cast<size_t>(blocks), Kernel::kThreads, Kernel::kSharedBytes});
  };
  gather.target.channels <= FewChannels::kColumns ? plan(FewChannels{}) : plan(ManyChannels{});
}

void convolve(const Unit& unit, const Stream& stream) {
  plan_convolution(Gather::forward(unit), [&](const auto& kernel, const ops::Grid& grid) {
    const Out shares = channel_shares(unit, unit.measures ? kernel.row_tiles : 0);
    ops::launch_blocks("convolve_pixels", stream, grid, kernel, writes(unit.products.view()), writes(shares),
                       reads(unit.input), reads(forward_weights(unit)), reads(View<Bf16>()));
    take_statistics(unit, shares, stream);
  });
}

void convolve_backward(View<Bf16> input_gradient, View<const Bf16> term, const Unit& unit, const Stream& stream) {
  const Access use = term.data() == input_gradient.data() ? Access::updates : Access::writes;
  plan_convolution(Gather::backward(unit), [&](const auto& kernel, const ops::Grid& grid) {
    ops::launch_blocks("convolve_pixels_backward", stream, grid, kernel, TypedOperand(input_gradient, use),
                       writes(Out()), reads(unit.products), reads(backward_weights(unit)), reads(term));
  });
}

}  // namespace gpucheck::nn::pixels
