// What one model gives for random data, to compare across devices, precisions and forms.
#pragma once

#include "core/shapes.hpp"
#include "fixtures.hpp"

using Precision = Sequential::Precision;

struct Results {
  std::vector<std::string> names;
  std::vector<Floats> values;
};

inline Dataset random_batch(const Sequential& model, size_t batch) {
  return Dataset(random_floats(nn::detail::batch_of(batch, model.input_shape()), 7),
                 random_floats(nn::detail::batch_of(batch, model.output_shape()), 8))
      .to(model.stream());
}

// The outputs, and each parameter's gradient.
inline Results results_of(Sequential& model, size_t batch) {
  const Dataset data = random_batch(model, batch);
  compute_gradients(model, MeanSquaredError(), data);
  Results results{{"output"}, {model.predict(data.inputs()).values<float>()}};
  for (const Parameter* parameter : model.parameters()) {
    results.names.push_back(parameter->name);
    results.values.push_back(parameter->gradient.values<float>());
  }
  return results;
}

// Ones and zeros would hide a weight or a bias that is left out.
inline void disturb_weights(Sequential& model) {
  for (Parameter* parameter : model.parameters()) {
    Floats values = random_floats(parameter->value.shape(), 9).values<float>();
    const Floats drawn = parameter->value.values<float>();
    for (size_t i = 0; i < values.size(); ++i) values[i] = drawn[i] + values[i] / 8;
    upload(parameter->value.view<float>(), values, model.stream());
  }
}
