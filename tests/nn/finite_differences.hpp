// The test of every backward pass.
#pragma once

#include "fixtures.hpp"

// Compares with a central difference along a few weights of each parameter. An earlier layer's parameters depend on
// every later layer's input gradient, so they check those too.
inline void check_gradients(Sequential& model, const Loss& loss, const Dataset& data) {
  for (Parameter* parameter : model.parameters()) {
    compute_gradients(model, loss, data);
    const Floats gradient = parameter->gradient.values<float>();
    const Floats weights = parameter->value.values<float>();
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < weights.size(); i += weights.size() / 12 + 1) {
      const View<float> moved = parameter->value.view<float>().subview(i, 1);
      const auto loss_at = [&](float weight) {
        fill(moved, weight, model.stream());
        return compute_gradients(model, loss, data).loss;
      };
      constexpr float kStep = 1e-3F;
      const double slope = (loss_at(weights[i] + kStep) - loss_at(weights[i] - kStep)) / (2 * kStep);
      fill(moved, weights[i], model.stream());
      error += std::pow(slope - gradient[i], 2);
      norm += std::pow(slope, 2);
    }
    INFO(parameter->name << " has a gradient of norm " << std::sqrt(norm));
    CHECK(std::sqrt(error) < 0.01 * std::sqrt(norm) + 4e-4);
  }
}
