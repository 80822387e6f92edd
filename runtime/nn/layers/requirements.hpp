// What several layers ask of their input and their settings. Each throws Error.
#pragma once

#include "gpucheck/nn/tensor.hpp"

namespace gpucheck::nn::detail {

// The input is [steps, features].
void require_sequence(const Shape& input);
// Its last dimension is `expected`.
void require_features(const Shape& input, size_t expected);
void require_epsilon(float epsilon);

}  // namespace gpucheck::nn::detail
