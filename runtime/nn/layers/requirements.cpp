#include "layers/requirements.hpp"

#include <fmt/core.h>

namespace gpucheck::nn::detail {

void require_sequence(const Shape& input) {
  if (input.size() == 2) return;
  throw Error(
      fmt::format("a sample is {}, but this layer takes [steps, features]. Reshape the data, or begin with an "
                  "Embedding if it holds ids.",
                  to_string(input)));
}

void require_features(const Shape& input, size_t expected) {
  if (input.empty()) throw Error("a sample is a single number, but this layer needs a dimension to work along.");
  if (input.back() == expected) return;
  throw Error(fmt::format("a sample {0} has {1} features, but the layer expects {2}. Build it for {1}.",
                          to_string(input), input.back(), expected));
}

void require_epsilon(float epsilon) {
  if (!(epsilon > 0)) throw Error(fmt::format("epsilon is {}, but it must be above 0.", epsilon));
}

}  // namespace gpucheck::nn::detail
