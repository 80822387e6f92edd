#include <fmt/core.h>

#include "core/shapes.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn {
namespace {

void require_float_targets(const char* loss, const Shape& sample, const Dataset& data) {
  const Tensor& targets = data.targets();
  const Shape wanted = detail::batch_of(data.size(), sample);
  // A single number may come with or without a dimension of its own.
  const bool scalars = element_count(sample) == 1 && targets.size() == data.size();
  if (targets.type() == ElementType::float32 && (targets.shape() == wanted || scalars)) return;
  throw Error(
      fmt::format("{}: the targets of {} are {} {}, but the model's output needs float32 {}. Change the targets "
                  "or the last layer.",
                  loss, data.name(), to_string(targets.type()), to_string(targets.shape()), to_string(wanted)));
}

}  // namespace

void SoftmaxCrossEntropy::check(const Shape& output, const Dataset& data) const {
  if (output.size() != 1) {
    throw Error(
        fmt::format("SoftmaxCrossEntropy: the model gives {} for a sample, but the loss takes [classes]. End "
                    "the model with Flatten and Dense.",
                    to_string(output)));
  }
  data.require_labels_below(output[0]);
}

void SoftmaxCrossEntropy::compute(const LossPass& pass) const { ops::softmax_cross_entropy(pass); }

void MeanSquaredError::check(const Shape& output, const Dataset& data) const {
  require_float_targets("MeanSquaredError", output, data);
}

void MeanSquaredError::compute(const LossPass& pass) const { ops::mean_squared_error(pass); }

void ListNet::check(const Shape& output, const Dataset& data) const {
  if (output.empty() || element_count(output) != output[0]) {
    throw Error(
        fmt::format("ListNet: the model gives {} for a list, but the loss takes [documents, 1]. End the model "
                    "with Dense(n, 1).",
                    to_string(output)));
  }
  require_float_targets("ListNet", {output[0]}, data);
}

void ListNet::compute(const LossPass& pass) const { ops::listnet(pass); }

}  // namespace gpucheck::nn
