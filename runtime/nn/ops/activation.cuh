// ReLU, sigmoid and tanh.
#pragma once

#include "ops/team.cuh"

namespace gpucheck::nn::ops {

GPUCHECK_KERNEL inline float apply(Nonlinearity function, float x) {
  switch (function) {
    case Nonlinearity::relu: return x < 0 ? 0 : x;  // fmaxf would turn a poison NaN into 0 and hide it.
    case Nonlinearity::sigmoid: return 1 / (1 + expf(-x));
    case Nonlinearity::tanh: return tanhf(x);
    default: return x;
  }
}

// Each derivative follows from the output y, so the input need not be kept.
GPUCHECK_KERNEL inline float apply_backward(Nonlinearity function, float y, float gradient) {
  switch (function) {
    case Nonlinearity::relu: return y <= 0 ? 0 : gradient;
    case Nonlinearity::sigmoid: return gradient * y * (1 - y);
    case Nonlinearity::tanh: return gradient * (1 - y * y);
    default: return gradient;
  }
}

struct Activate {
  Nonlinearity function;
  GPUCHECK_KERNEL void operator()(size_t i, float* y, const float* x) const { y[i] = apply(function, x[i]); }
};

struct ActivateBackward {
  Nonlinearity function;
  GPUCHECK_KERNEL void operator()(size_t i, float* dx, const float* dy, const float* y) const {
    dx[i] = apply_backward(function, y[i], dy[i]);
  }
};

void activate(Out output, In input, Nonlinearity function, const Stream& stream) {
  launch("activate", stream, output.size(), Activate{function}, writes(output), reads(input));
}

void activate_backward(Out input_gradient, In output_gradient, In output, Nonlinearity function, const Stream& stream) {
  launch("activate_backward", stream, input_gradient.size(), ActivateBackward{function}, writes(input_gradient),
         reads(output_gradient), reads(output));
}

}  // namespace gpucheck::nn::ops
