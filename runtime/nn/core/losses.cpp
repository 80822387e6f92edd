#include <fmt/core.h>

#include "core/shapes.hpp"
#include "core/value_range.hpp"
#include "gpucheck/nn/deep/losses.hpp"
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

void BinaryCrossEntropy::check(const Shape& output, const Dataset& data) const {
  require_float_targets("BinaryCrossEntropy", output, data);
  if (const auto stray = detail::first_outside(data.targets(), 0, 1)) {
    throw Error(
        fmt::format("BinaryCrossEntropy: sample {} (from 0) of {} has the target {:g}, but it must be from 0 to 1.",
                    stray->sample, data.name(), stray->value));
  }
}

void BinaryCrossEntropy::compute(const LossPass& pass) const { ops::binary_cross_entropy(pass); }

void SequenceCrossEntropy::check(const Shape& output, const Dataset& data) const {
  if (output.size() != 2) {
    throw Error(
        fmt::format("SequenceCrossEntropy: the model gives {} for a sample, but the loss takes [steps, "
                    "classes]. For one label to a sample, use SoftmaxCrossEntropy.",
                    to_string(output)));
  }
  const Tensor& targets = data.targets();
  const Shape wanted{data.size(), output[0]};
  if (targets.type() != ElementType::int32 || targets.shape() != wanted) {
    throw Error(
        fmt::format("SequenceCrossEntropy: the targets of {} are {} {}, but the model's output needs int32 {}. "
                    "Give each step its class number, or -1 to ignore it.",
                    data.name(), to_string(targets.type()), to_string(targets.shape()), to_string(wanted)));
  }
  detail::require_labels_within(data, INT32_MIN, output[1]);
}

void SequenceCrossEntropy::compute(const LossPass& pass) const { ops::sequence_cross_entropy(pass); }

}  // namespace gpucheck::nn
