// Update rules, as PyTorch defines them. They are only settings: their state lives in the model, and moves with it.
#pragma once

#include <cstddef>
#include <tuple>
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

  // A structured binding takes the fields that the first release had.
  template <size_t kIndex>
  auto& get() {
    return std::get<kIndex>(std::tie(learning_rate, beta1, beta2, epsilon));
  }
  template <size_t kIndex>
  const auto& get() const {
    return std::get<kIndex>(std::tie(learning_rate, beta1, beta2, epsilon));
  }
};

using Optimizer = std::variant<Sgd, Adam>;

}  // namespace gpucheck::nn

template <>
struct std::tuple_size<gpucheck::nn::Adam> : std::integral_constant<size_t, 4> {};
template <size_t kIndex>
struct std::tuple_element<kIndex, gpucheck::nn::Adam> : std::type_identity<double> {};
