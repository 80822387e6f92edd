// Softmax over each row.
#pragma once

#include "ops/team.cuh"

namespace gpucheck::nn::ops {

struct Everything {
  GPUCHECK_KERNEL bool operator()(size_t /*column*/) const { return true; }
};

// The softmax of the counted elements of a row, shifted by their maximum so that nothing overflows.
struct RowSoftmax {
  float peak = -INFINITY;
  float log_sum = 0;

  template <class Counted = Everything>
  GPUCHECK_KERNEL RowSoftmax(const float* row, size_t width, Counted counted = {}) {
    for (size_t j = Team::rank(); j < width; j += Team::size()) peak = counted(j) ? fmaxf(peak, row[j]) : peak;
    peak = Team::max(peak);
    float sum = 0;
    for (size_t j = Team::rank(); j < width; j += Team::size()) sum += counted(j) ? expf(row[j] - peak) : 0;
    log_sum = logf(Team::sum(sum));
  }

  GPUCHECK_KERNEL float log_of(float x) const { return x - peak - log_sum; }
  GPUCHECK_KERNEL float of(float x) const { return expf(log_of(x)); }
};

struct SoftmaxForward {
  size_t width;
  GPUCHECK_KERNEL void operator()(size_t row, float* y, const float* x) const {
    x += row * width;
    y += row * width;
    const RowSoftmax softmax(x, width);
    for (size_t j = Team::rank(); j < width; j += Team::size()) y[j] = softmax.of(x[j]);
  }
};

struct SoftmaxBackward {
  size_t width;
  GPUCHECK_KERNEL void operator()(size_t row, float* dx, const float* dy, const float* y) const {
    const size_t begin = row * width + Team::rank();
    const size_t end = (row + 1) * width;
    float dot = 0;
    for (size_t j = begin; j < end; j += Team::size()) dot += dy[j] * y[j];
    dot = Team::sum(dot);
    for (size_t j = begin; j < end; j += Team::size()) dx[j] = y[j] * (dy[j] - dot);
  }
};

void softmax(Out output, In input, size_t width, const Stream& stream) {
  launch_teams("softmax", stream, output.size() / width, width, SoftmaxForward{width}, writes(output), reads(input));
}

void softmax_backward(Out input_gradient, In output_gradient, In output, size_t width, const Stream& stream) {
  launch_teams("softmax_backward", stream, output.size() / width, width, SoftmaxBackward{width}, writes(input_gradient),
               reads(output_gradient), reads(output));
}

}  // namespace gpucheck::nn::ops
