// Adds up the blocks' shares of each channel, and works out what the passes over the pixels multiply by.
#pragma once

#include "pixels/unit.cuh"

namespace gpucheck::nn::pixels {

struct ChannelShares {
  int filters, blocks;
  float pixels;

  ChannelShares(const Unit& unit, In shares)
      : filters(unit.shape.filters),
        blocks(static_cast<int>(shares.size() / 2 / filters)),
        pixels(static_cast<float>(unit.shape.pixels(unit.batch))) {}

  GPUCHECK_KERNEL Pack<2> sum(size_t channel, const float* shares) const {
    Pack<2> total{};
    GPUCHECK_UNROLL_SOME
    for (int block = static_cast<int>(ops::Team::rank()); block < blocks; block += ops::Team::size()) {
      const auto each = Pack<2>::at(shares + 2 * (channel * blocks + block));
      total = {total[0] + each[0], total[1] + each[1]};
    }
    return {ops::Team::sum(total[0]), ops::Team::sum(total[1])};
  }
};

// With no shares it goes by the running statistics.
struct TakeStatistics : ChannelShares {
  float momentum, epsilon;

  GPUCHECK_KERNEL void operator()(size_t channel, float* factors, float* running_mean, float* running_variance,
                                  int64_t* batches, const float* shares, const float* biases, const float* gains,
                                  const float* shifts) const {
    const bool leads = ops::Team::rank() == 0;
    const float bias = biases[channel], gain = gains[channel], shift = shifts[channel];
    const float old_mean = leads ? running_mean[channel] : 0, old_variance = leads ? running_variance[channel] : 0;
    const Pack<2> total = sum(channel, shares);
    if (!leads) return;
    float mean = old_mean - bias, variance = old_variance;
    if (shares != nullptr) {
      // Far from 0 this loses digits, but fewer than the products lost in bf16.
      mean = total[0] / pixels;
      variance = total[1] / pixels - mean * mean;
      if (variance < 0) variance = 0;
      running_mean[channel] = old_mean + momentum * (mean + bias - old_mean);
      running_variance[channel] = old_variance + momentum * (variance * pixels / (pixels - 1) - old_variance);
      if (channel == 0) *batches += 1;
    }
    const float scale = 1 / sqrtf(variance + epsilon);
    factors[kGain * filters + channel] = gain * scale;
    // The bias cancels out, but a NaN in it must not.
    factors[kShift * filters + channel] = shift - mean * gain * scale + 0 * bias;
    factors[kMean * filters + channel] = mean;
    factors[kScale * filters + channel] = scale;
  }
};

// The shares are of the gradient, and of the gradient times the product's distance from the mean.
struct TakeStatisticsBackward : ChannelShares {
  bool measures;

  GPUCHECK_KERNEL void operator()(size_t channel, float* corrections, float* bias_gradient, float* gain_gradient,
                                  float* shift_gradient, const float* shares, const float* factors) const {
    const float gain = factors[kGain * filters + channel], mean = factors[kMean * filters + channel];
    const float scale = factors[kScale * filters + channel];
    const Pack<2> total = sum(channel, shares);
    if (ops::Team::rank() != 0) return;
    shift_gradient[channel] = total[0];
    gain_gradient[channel] = total[1] * scale;
    bias_gradient[channel] = measures ? 0 : total[0] * gain;
    const float influence = measures ? gain / pixels : 0;
    const float slope = -total[1] * scale * scale * influence;
    corrections[kSlope * filters + channel] = slope;
    corrections[kOffset * filters + channel] = -total[0] * influence - slope * mean;
  }
};

inline void take_statistics(const Unit& unit, In shares, const Stream& stream) {
  const ops::Running& running = unit.running;
  const TakeStatistics kernel{{unit, shares}, running.momentum, running.epsilon};
  const Access use = unit.measures ? Access::updates : Access::reads;
  ops::launch_teams("batch_statistics", stream, kernel.filters, kernel.blocks, kernel,
                    writes(unit.rooms.factors.view()), TypedOperand(running.mean, use),
                    TypedOperand(running.variance, use), TypedOperand(running.batches, use), reads(shares),
                    reads(unit.bias->value.view<float>()), reads(unit.gain->value.view<float>()),
                    reads(unit.shift->value.view<float>()));
}

inline void take_statistics_backward(const Unit& unit, In shares, const Stream& stream) {
  const TakeStatisticsBackward kernel{{unit, shares}, unit.measures};
  ops::launch_teams("batch_statistics_backward", stream, kernel.filters, kernel.blocks, kernel,
                    writes(unit.rooms.corrections.view()), writes(unit.bias->gradient.view<float>()),
                    writes(unit.gain->gradient.view<float>()), writes(unit.shift->gradient.view<float>()),
                    reads(shares), reads(unit.rooms.factors));
}

}  // namespace gpucheck::nn::pixels
