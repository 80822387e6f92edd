// Finds the layer that behaves differently on two devices.
#pragma once

#include "gpucheck/nn/loss.hpp"
#include "gpucheck/nn/sequential.hpp"

namespace gpucheck::nn {

struct Mismatch {
  std::string layer;     // "dense2", or "loss"
  std::string quantity;  // such as "output", "gradient of dense2.bias" or "state of l1_reverse at step 3"
  double error;          // the norm of the difference over that of the first device's values
};

// Runs `batch` forward and backward on the model's device and on `other`, and returns the first difference above the
// tolerance. Each layer gets the same operands on both, so rounding does not add up. The model ends where it began.
std::optional<Mismatch> check_parity(Sequential& model, const Loss& loss, const Dataset& batch, Device other,
                                     double tolerance = 1e-4, Location where = Location::here());

}  // namespace gpucheck::nn
