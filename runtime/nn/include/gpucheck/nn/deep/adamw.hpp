// Adam with decoupled weight decay, and PyTorch's defaults. As in PyTorch, every parameter decays.
#pragma once

#include "gpucheck/nn/optimizer.hpp"

namespace gpucheck::nn {

struct AdamW {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;

  // A third alternative in Optimizer would break every program that visits the two.
  operator Optimizer() const { return Adam{learning_rate, beta1, beta2, epsilon, weight_decay}; }
};

}  // namespace gpucheck::nn
