// The working part of an OpaqueLayer.
#pragma once

#include "gpucheck/nn/deep/layers.hpp"

namespace gpucheck::nn::detail {

class Passes {
 public:
  virtual ~Passes() = default;

  virtual void forward(const ForwardPass& pass) = 0;
  virtual void backward(const BackwardPass& pass) = 0;
};

}  // namespace gpucheck::nn::detail
