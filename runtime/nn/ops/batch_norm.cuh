// Standardizes each channel over a batch. Sums go plane by plane first, as a few channels would not fill a GPU.
#pragma once

#include "ops/activation.cuh"
#include "ops/moments.cuh"

namespace gpucheck::nn::ops {

struct MeasurePlane {
  size_t plane;
  GPUCHECK_KERNEL void operator()(size_t index, float* means, float* squares, const float* x) const {
    const RowMoments moments(x + index * plane, plane);
    if (Team::rank() != 0) return;
    means[index] = moments.mean;
    squares[index] = moments.squares;
  }
};

struct MeasureChannel {
  size_t batch, channels, plane;
  float momentum, epsilon;
  GPUCHECK_KERNEL void operator()(size_t channel, float* statistics, float* running_mean, float* running_variance,
                                  int64_t* batches, const float* means, const float* squares) const {
    const size_t begin = Team::rank() * channels + channel;
    const size_t stride = Team::size() * channels;
    float mean = 0;
    for (size_t at = begin; at < batch * channels; at += stride) mean += means[at];
    mean = Team::sum(mean) / static_cast<float>(batch);
    float sum = 0;
    for (size_t at = begin; at < batch * channels; at += stride) {
      sum += squares[at] + static_cast<float>(plane) * (means[at] - mean) * (means[at] - mean);
    }
    sum = Team::sum(sum);
    if (Team::rank() != 0) return;
    const auto count = static_cast<float>(batch * plane);
    Standardizer::of(mean, sum / count, epsilon).store(statistics, channel);
    running_mean[channel] += momentum * (mean - running_mean[channel]);
    running_variance[channel] += momentum * (sum / (count - 1) - running_variance[channel]);
    if (channel == 0) *batches += 1;
  }
};

struct RecallRunning {
  float epsilon;
  GPUCHECK_KERNEL void operator()(size_t channel, float* statistics, const float* mean, const float* variance) const {
    Standardizer::of(mean[channel], variance[channel], epsilon).store(statistics, channel);
  }
};

struct BatchNormPlane {
  size_t channels, plane;
  Nonlinearity function;
  GPUCHECK_KERNEL void operator()(size_t index, float* __restrict__ y, const float* x, const float* statistics,
                                  const float* weight, const float* bias) const {
    const size_t channel = index % channels;
    const auto standard = Standardizer::load(statistics, channel);
    for (size_t j = index * plane + Team::rank(); j < (index + 1) * plane; j += Team::size()) {
      y[j] = apply(function, standard(x[j]) * weight[channel] + bias[channel]);
    }
  }
};

// It also takes `dy` back through the activation.
struct BatchNormPlaneSums {
  size_t channels, plane;
  Nonlinearity function;
  GPUCHECK_KERNEL void operator()(size_t index, float* weight_shares, float* bias_shares, float* __restrict__ dy,
                                  const float* x, const float* y, const float* statistics) const {
    const auto standard = Standardizer::load(statistics, index % channels);
    float of_weight = 0;
    float of_bias = 0;
    for (size_t j = index * plane + Team::rank(); j < (index + 1) * plane; j += Team::size()) {
      const float gradient = dy[j] = apply_backward(function, y[j], dy[j]);
      of_weight += gradient * standard(x[j]);
      of_bias += gradient;
    }
    of_weight = Team::sum(of_weight);
    of_bias = Team::sum(of_bias);
    if (Team::rank() != 0) return;
    weight_shares[index] = of_weight;
    bias_shares[index] = of_bias;
  }
};

struct BatchNormPlaneBackward {
  size_t channels, plane;
  float influence;  // of one value on its channel's statistics
  GPUCHECK_KERNEL void operator()(size_t index, float* __restrict__ dx, const float* dy, const float* x,
                                  const float* statistics, const float* weight, const float* weight_gradient,
                                  const float* bias_gradient) const {
    const size_t channel = index % channels;
    const auto standard = Standardizer::load(statistics, channel);
    const float level = bias_gradient[channel] * influence;
    const float slope = weight_gradient[channel] * influence;
    const float gain = weight[channel] * standard.scale;
    for (size_t j = index * plane + Team::rank(); j < (index + 1) * plane; j += Team::size()) {
      dx[j] = (dy[j] - level - slope * standard(x[j])) * gain;
    }
  }
};

void measure_batch(Out statistics, Out shares, const Running& running, In input, const Stream& stream) {
  const size_t channels = running.mean.size();
  const size_t planes = shares.size() / 2;
  const size_t plane = input.size() / planes;
  const Out means = shares.first(planes);
  const Out squares = shares.subview(planes, planes);
  launch_teams("measure_planes", stream, planes, plane, MeasurePlane{plane}, writes(means), writes(squares),
               reads(input));
  const MeasureChannel kernel{planes / channels, channels, plane, running.momentum, running.epsilon};
  launch_teams("measure_channels", stream, channels, kernel.batch, kernel, writes(statistics), updates(running.mean),
               updates(running.variance), updates(running.batches), reads(means), reads(squares));
}

void recall_running(Out statistics, const Running& running, const Stream& stream) {
  launch("recall_running", stream, running.mean.size(), RecallRunning{running.epsilon}, writes(statistics),
         reads(running.mean), reads(running.variance));
}

void batch_norm(const ForwardPass& pass, In statistics, In weight, In bias, Nonlinearity function) {
  const size_t planes = pass.batch * weight.size();
  const size_t plane = pass.input.size() / planes;
  launch_teams("batch_norm", pass.stream, planes, plane, BatchNormPlane{weight.size(), plane, function},
               writes(pass.output), reads(pass.input), reads(statistics), reads(weight), reads(bias));
}

void batch_norm_backward(const BackwardPass& pass, Parameter& weight, Parameter& bias, Out shares, In statistics,
                         bool measured, Nonlinearity function) {
  const size_t channels = weight.value.size();
  const size_t planes = pass.batch * channels;
  const size_t plane = pass.input.size() / planes;
  const Out weight_shares = shares.first(planes);
  const Out bias_shares = shares.subview(planes, planes);
  const Out weight_gradient = weight.gradient.view<float>();
  const Out bias_gradient = bias.gradient.view<float>();
  launch_teams("batch_norm_sums", pass.stream, planes, plane, BatchNormPlaneSums{channels, plane, function},
               writes(weight_shares), writes(bias_shares), updates(pass.output_gradient), reads(pass.input),
               reads(pass.output), reads(statistics));
  sum_shares(weight_gradient, weight_shares, bias_gradient, bias_shares, pass.stream);
  if (pass.input_gradient.empty()) return;
  const float influence = measured ? 1 / static_cast<float>(pass.batch * plane) : 0;
  launch_teams("batch_norm_backward", pass.stream, planes, plane, BatchNormPlaneBackward{channels, plane, influence},
               writes(pass.input_gradient), reads(pass.output_gradient), reads(pass.input), reads(statistics),
               reads(weight.value.view<float>()), reads(weight_gradient), reads(bias_gradient));
}

}  // namespace gpucheck::nn::ops
