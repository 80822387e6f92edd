// Finds a value that is out of range, wherever its tensor is.
#pragma once

#include "gpucheck/nn/tensor.hpp"

namespace gpucheck::nn::detail {

struct Stray {
  size_t sample;
  double value;
};

// The first element of [samples, ...], float32 or int32, that is not from `lowest` to `highest`. It waits for the
// tensor's stream, but downloads the tensor only if there is one.
std::optional<Stray> first_outside(const Tensor& values, double lowest, double highest);

}  // namespace gpucheck::nn::detail
