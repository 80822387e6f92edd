// A bias and the activation after it, in one pass: along rows for Dense, and over planes for Conv2d.
#pragma once

#include "ops/activation.cuh"

namespace gpucheck::nn::ops {

struct BiasRow {
  size_t width;
  Nonlinearity function;
  GPUCHECK_KERNEL void operator()(size_t row, float* __restrict__ values, const float* __restrict__ bias) const {
    values += row * width;
    for (size_t j = Team::rank(); j < width; j += Team::size()) values[j] = apply(function, values[j] + bias[j]);
  }
};

struct BiasPlane {
  size_t plane;
  size_t channels;
  Nonlinearity function;
  GPUCHECK_KERNEL void operator()(size_t index, float* values, const float* bias) const {
    values += index * plane;
    const float shift = bias[index % channels];
    for (size_t j = Team::rank(); j < plane; j += Team::size()) values[j] = apply(function, values[j] + shift);
  }
};

// Sums `count` gradients that lie `stride` apart, for a column or a plane that begins at index * start.
struct BiasBackward {
  size_t start, stride, count;
  Nonlinearity function;
  GPUCHECK_KERNEL void operator()(size_t index, float* sums, float* __restrict__ dy,
                                  const float* __restrict__ y) const {
    float sum = 0;
    for (size_t j = Team::rank(); j < count; j += Team::size()) {
      const size_t at = index * start + j * stride;
      sum += dy[at] = apply_backward(function, y[at], dy[at]);
    }
    sum = Team::sum(sum);
    if (Team::rank() == 0) sums[index] = sum;
  }
};

void add_bias_to_rows(Out values, In bias, Nonlinearity function, const Stream& stream) {
  const size_t width = bias.size();
  launch_teams("add_bias", stream, values.size() / width, width * 4, BiasRow{width, function}, updates(values),
               reads(bias));
}

void add_bias_to_rows_backward(Out bias_gradient, Out gradient, In output, Nonlinearity function,
                               const Stream& stream) {
  const size_t width = bias_gradient.size();
  const size_t rows = gradient.size() / width;
  launch_teams("add_bias_backward", stream, width, rows, BiasBackward{1, width, rows, function}, writes(bias_gradient),
               updates(gradient), reads(output));
}

void add_bias_to_planes(Out values, In bias, size_t plane, Nonlinearity function, const Stream& stream) {
  launch_teams("add_bias", stream, values.size() / plane, plane, BiasPlane{plane, bias.size(), function},
               updates(values), reads(bias));
}

void add_bias_to_planes_backward(Out plane_sums, Out gradient, In output, Nonlinearity function, const Stream& stream) {
  const size_t plane = gradient.size() / plane_sums.size();
  launch_teams("add_bias_backward", stream, plane_sums.size(), plane, BiasBackward{plane, 1, plane, function},
               writes(plane_sums), updates(gradient), reads(output));
}

}  // namespace gpucheck::nn::ops
