// Adds up each sample's share of a convolution's gradients.
#pragma once

#include "ops/team.cuh"

namespace gpucheck::nn::ops {

// A team sums a strip of columns as wide as a memory sector, and its members share out the rows.
struct SumShares {
  static constexpr size_t kStrip = 8;
  size_t batch, weights, biases;

  GPUCHECK_KERNEL static size_t strips(size_t width) { return (width + kStrip - 1) / kStrip; }

  GPUCHECK_KERNEL void sum_strip(size_t strip, size_t width, float* __restrict__ totals,
                                 const float* __restrict__ shares) const {
    const size_t first = strip * kStrip;
    float sums[kStrip] = {};
    for (size_t row = Team::rank(); row < batch; row += Team::size()) {
      for (size_t j = 0; j < kStrip; ++j) sums[j] += first + j < width ? shares[row * width + first + j] : 0;
    }
    for (size_t j = 0; j < kStrip; ++j) {
      const float total = Team::sum(sums[j]);
      if (Team::rank() == 0 && first + j < width) totals[first + j] = total;
    }
  }

  GPUCHECK_KERNEL void operator()(size_t strip, float* weight_sum, const float* weight_shares, float* bias_sum,
                                  const float* bias_shares) const {
    if (strip < strips(weights)) return sum_strip(strip, weights, weight_sum, weight_shares);
    sum_strip(strip - strips(weights), biases, bias_sum, bias_shares);
  }
};

void sum_shares(Out weight_sum, In weight_shares, Out bias_sum, In bias_shares, const Stream& stream) {
  const SumShares kernel{bias_shares.size() / bias_sum.size(), weight_sum.size(), bias_sum.size()};
  launch_teams("sum_shares", stream, SumShares::strips(kernel.weights) + SumShares::strips(kernel.biases),
               kernel.batch / 4, kernel, writes(weight_sum), reads(weight_shares), writes(bias_sum),
               reads(bias_shares));
}

}  // namespace gpucheck::nn::ops
