// x times the chance that a standard normal number is below x.
#pragma once

#include "ops/team.cuh"

namespace gpucheck::nn::ops {

GPUCHECK_KERNEL inline float normal_below(float x) {
  constexpr float kRootOfHalf = 0.70710678F;
  return 0.5F * (1 + erff(x * kRootOfHalf));
}

struct Gelu {
  GPUCHECK_KERNEL void operator()(size_t i, float* y, const float* x) const { y[i] = x[i] * normal_below(x[i]); }
};

struct GeluBackward {
  GPUCHECK_KERNEL void operator()(size_t i, float* dx, const float* dy, const float* x) const {
    constexpr float kPeakDensity = 0.39894228F;  // 1 / sqrt(2 pi)
    dx[i] = dy[i] * (normal_below(x[i]) + x[i] * kPeakDensity * expf(-0.5F * x[i] * x[i]));
  }
};

void gelu(Out output, In input, const Stream& stream) {
  launch("gelu", stream, output.size(), Gelu{}, writes(output), reads(input));
}

void gelu_backward(Out input_gradient, In output_gradient, In input, const Stream& stream) {
  launch("gelu_backward", stream, input_gradient.size(), GeluBackward{}, writes(input_gradient), reads(output_gradient),
         reads(input));
}

}  // namespace gpucheck::nn::ops
