// Update rules, as PyTorch defines them. They are only settings: their state lives in the model, and moves with it.
#pragma once

#include <variant>

namespace gpucheck::nn {

struct Sgd {
  double learning_rate = 0.01;
  double momentum = 0;
};

struct Adam {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double decoupled_weight_decay = 0;  // what AdamW sets
};

using Optimizer = std::variant<Sgd, Adam>;

}  // namespace gpucheck::nn
