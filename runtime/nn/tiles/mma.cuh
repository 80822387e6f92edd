// A warp's product of 16 x depth by depth x 8 on the tensor cores, in each precision.
//
// A lane holds a word from each half of the depth: of the left factor's rows line() and line() + 8, and of the right
// factor's column line(). It gets columns 2 quad() and 2 quad() + 1 of the same two rows of the result. Which of the
// depth goes where is free, as long as both factors agree.
#pragma once

#include "ops/packs.cuh"
#include "tiles/tiles.hpp"

namespace gpucheck::nn::tiles {

namespace ptx = ops::ptx;
using ops::divide_up;
using ops::lesser;
using ops::Needs;
using ops::Pack;
using ops::Precision;

__device__ inline int warp() { return static_cast<int>(threadIdx.x / 32); }
__device__ inline int lane() { return static_cast<int>(threadIdx.x % 32); }
__device__ inline int line() { return lane() / 4; }
__device__ inline int quad() { return lane() % 4; }

__device__ inline float sum_quad(float value) {
  value += __shfl_xor_sync(~0U, value, 1);
  return value + __shfl_xor_sync(~0U, value, 2);
}

// Of the 8 lines. Each gets the sum of the column with its own index.
__device__ inline float sum_lines(Pack<8> values) {
  GPUCHECK_UNROLL
  for (int count = 4; count > 0; count /= 2) {
    const bool keeps_upper = (line() & count) != 0;
    GPUCHECK_UNROLL
    for (int j = 0; j < count; ++j) {
      const float given = keeps_upper ? values[j] : values[j + count];
      values[j] = (keeps_upper ? values[j + count] : values[j]) + __shfl_xor_sync(~0U, given, 4 * count);
    }
  }
  return values[0];
}

// Among 32 numbers, the tensor cores give a lane four pairs that lie 8 apart. With a factor shuffled like this, those
// are 8 neighbours in memory.
__device__ inline int shuffled(int index) { return (index & ~30) | (index & 6) << 2 | (index & 24) >> 2; }

// 8 such neighbours in the lane's upper or lower row.
template <int kProducts>
__device__ Pack<8> piece_of(const float (&sums)[kProducts][4], int piece, int half) {
  Pack<8> pack;
  for (int j = 0; j < 8; ++j) pack[j] = sums[4 * piece + j / 2][2 * half + j % 2];
  return pack;
}

GPUCHECK_KERNEL constexpr int depth_of(Precision precision) { return precision == Precision::bf16 ? 16 : 8; }

template <Precision kPrecision>
struct Mma {
  static constexpr int kDepth = depth_of(kPrecision);
  static constexpr int kEach = kDepth / 4;  // numbers that a lane holds of one row or column

  // fp32 is the sum of two TF32 numbers, and three of their four products matter.
  template <int kWords>
  struct Factor {
    uint32_t high[kWords], low[kWords];
  };
  using Left = Factor<4>;
  using Right = Factor<2>;

  __device__ static uint32_t rounded(uint32_t word) {
    return kPrecision == Precision::tf32 ? ptx::to_tf32(__uint_as_float(word)) : word;
  }
  __device__ static uint32_t word_of(const float* each, int half) {
    if constexpr (kPrecision == Precision::bf16) return ptx::to_bf16_pair(each[2 * half], each[2 * half + 1]);
    return rounded(__float_as_uint(each[half]));
  }

  // The words have been rounded.
  template <int kWords>
  __device__ static Factor<kWords> factor(const uint32_t (&words)[kWords]) {
    Factor<kWords> result;
    GPUCHECK_UNROLL
    for (int i = 0; i < kWords; ++i) {
      // The carry can turn a NaN into a number, but then the low part is NaN.
      result.high[i] = kPrecision == Precision::fp32 ? (words[i] + 0x1000U) & ~0x1FFFU : words[i];
      result.low[i] = __float_as_uint(__uint_as_float(words[i]) - __uint_as_float(result.high[i]));
    }
    return result;
  }
  __device__ static Left left(const float* upper, const float* lower) {
    return factor({word_of(upper, 0), word_of(lower, 0), word_of(upper, 1), word_of(lower, 1)});
  }
  __device__ static Right right(const float* each) { return factor({word_of(each, 0), word_of(each, 1)}); }

  __device__ static void add_product(float (&sum)[4], const Left& a, const Right& b) {
    if constexpr (kPrecision == Precision::bf16) {
      ptx::mma_bf16(sum, a.high, b.high);
    } else if constexpr (kPrecision == Precision::tf32) {
      ptx::mma_tf32(sum, a.high, b.high);
    } else {
      float product[4] = {};
      ptx::mma_tf32(product, a.low, b.high);
      ptx::mma_tf32(product, a.high, b.low);
      ptx::mma_tf32(product, a.high, b.high);
      // The tensor cores round towards zero, which over a long sum would add up.
      for (int i = 0; i < 4; ++i) sum[i] += product[i];
    }
  }
};

// Calls work.operator()<precision>().
template <class Work>
void with_precision(Precision precision, Work work) {
  if (precision == Precision::fp32) return work.template operator()<Precision::fp32>();
  if (precision == Precision::tf32) return work.template operator()<Precision::tf32>();
  work.template operator()<Precision::bf16>();
}

}  // namespace gpucheck::nn::tiles
