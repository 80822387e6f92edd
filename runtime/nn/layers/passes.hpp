// The working part of an OpaqueLayer.
#pragma once

#include <optional>

#include "gpucheck/nn/deep/layers.hpp"

namespace gpucheck::nn::detail {

class Chain;

// The parts of a residual block.
struct Branches {
  Chain *main, *shortcut;
  const Nonlinearity* function;  // of their sum
};

class Passes {
 public:
  virtual ~Passes() = default;

  virtual std::optional<Branches> branches() { return std::nullopt; }
  // Whether it will apply this activation to its output.
  virtual bool fuse(Nonlinearity /*next*/) { return false; }
  virtual void forward(const ForwardPass& pass) = 0;
  virtual void backward(const BackwardPass& pass) = 0;
};

}  // namespace gpucheck::nn::detail
