// Standardizes each row, then scales and shifts each column.
#pragma once

#include "ops/moments.cuh"

namespace gpucheck::nn::ops {

struct LayerNormRow {
  size_t width;
  float epsilon;
  GPUCHECK_KERNEL void operator()(size_t row, float* __restrict__ y, float* statistics, const float* x,
                                  const float* weight, const float* bias) const {
    x += row * width;
    y += row * width;
    const RowMoments moments(x, width);
    const auto standard = Standardizer::of(moments.mean, moments.squares / static_cast<float>(width), epsilon);
    for (size_t j = Team::rank(); j < width; j += Team::size()) y[j] = standard(x[j]) * weight[j] + bias[j];
    if (Team::rank() == 0) standard.store(statistics, row);
  }
};

struct LayerNormRowBackward {
  size_t width;
  GPUCHECK_KERNEL void operator()(size_t row, float* __restrict__ dx, const float* dy, const float* x,
                                  const float* statistics, const float* weight) const {
    dx += row * width;
    dy += row * width;
    x += row * width;
    const auto standard = Standardizer::load(statistics, row);
    float level = 0;
    float slope = 0;
    for (size_t j = Team::rank(); j < width; j += Team::size()) {
      level += dy[j] * weight[j];
      slope += dy[j] * weight[j] * standard(x[j]);
    }
    level = Team::sum(level) / static_cast<float>(width);
    slope = Team::sum(slope) / static_cast<float>(width);
    for (size_t j = Team::rank(); j < width; j += Team::size()) {
      dx[j] = (dy[j] * weight[j] - level - slope * standard(x[j])) * standard.scale;
    }
  }
};

struct LayerNormColumnBackward {
  size_t rows, width;
  GPUCHECK_KERNEL void operator()(size_t column, float* weight_gradient, float* bias_gradient, const float* dy,
                                  const float* x, const float* statistics) const {
    float of_weight = 0;
    float of_bias = 0;
    for (size_t row = Team::rank(); row < rows; row += Team::size()) {
      const size_t at = row * width + column;
      of_weight += dy[at] * Standardizer::load(statistics, row)(x[at]);
      of_bias += dy[at];
    }
    of_weight = Team::sum(of_weight);
    of_bias = Team::sum(of_bias);
    if (Team::rank() != 0) return;
    weight_gradient[column] = of_weight;
    bias_gradient[column] = of_bias;
  }
};

void layer_norm(Out output, Out statistics, In input, In weight, In bias, float epsilon, const Stream& stream) {
  const size_t width = weight.size();
  launch_teams("layer_norm", stream, output.size() / width, width, LayerNormRow{width, epsilon}, writes(output),
               writes(statistics), reads(input), reads(weight), reads(bias));
}

void layer_norm_backward(const BackwardPass& pass, Out weight_gradient, Out bias_gradient, In statistics, In weight) {
  const size_t width = weight.size();
  const size_t rows = pass.input.size() / width;
  launch_teams("layer_norm_sums", pass.stream, width, rows, LayerNormColumnBackward{rows, width},
               writes(weight_gradient), writes(bias_gradient), reads(pass.output_gradient), reads(pass.input),
               reads(statistics));
  if (pass.input_gradient.empty()) return;
  launch_teams("layer_norm_backward", pass.stream, rows, width, LayerNormRowBackward{width},
               writes(pass.input_gradient), reads(pass.output_gradient), reads(pass.input), reads(statistics),
               reads(weight));
}

}  // namespace gpucheck::nn::ops
