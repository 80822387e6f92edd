// The way of a product's factors through shared memory.
#pragma once

#include "pixels/unit.cuh"

namespace gpucheck::nn::pixels {

using tiles::lane;
using tiles::line;
using tiles::quad;
using tiles::warp;

inline constexpr int kStages = 3;

// Rows of 4 or 8 pieces, placed so that the same piece of 8 rows lies in different banks.
template <int kPieces>
struct Staged {
  uint4* first;

  __device__ uint4* at(int row, int piece) const {
    return first + row * kPieces + (piece ^ (row * kPieces >> 3 & (kPieces - 1)));
  }
  // What this lane names to load 16 rows of two pieces, as four matrices in either order.
  __device__ uint4* down_first(int row, int piece) const { return at(row + lane() % 16, piece + lane() / 16); }
  __device__ uint4* across_first(int row, int piece) const {
    return at(row + lane() % 8 + lane() / 16 * 8, piece + lane() / 8 % 2);
  }
};

// Adds the product of 16 x 16 by 16 x 32.
__device__ inline void add_products(float (&sums)[4][4], const uint32_t (&left)[4], const uint32_t (&right)[2][4]) {
  GPUCHECK_UNROLL
  for (int i = 0; i < 4; ++i) ptx::mma_bf16(sums[i], left, {right[i / 2][i % 2 * 2], right[i / 2][i % 2 * 2 + 1]});
}

// Calls start(step, stage) to begin a step's copies, and use(stage) once they have arrived, while later ones travel.
template <class Start, class Use>
__device__ void for_each_stage(int steps, Start start, Use use) {
  GPUCHECK_UNROLL
  for (int step = 0; step < kStages - 1; ++step) {
    if (step < steps) start(step, step);
    ptx::end_copy_group();
  }
  for (int step = 0, stage = 0, spare = kStages - 1; step < steps; ++step) {
    ptx::finish_copy_groups<kStages - 2>();  // Its barrier also says that all have done with the spare stage.
    if (step + kStages - 1 < steps) start(step + kStages - 1, spare);
    ptx::end_copy_group();
    use(stage);
    spare = stage;
    stage = stage + 1 == kStages ? 0 : stage + 1;
  }
}

__device__ inline bool is_within(int index, int count) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(count);
}

}  // namespace gpucheck::nn::pixels
