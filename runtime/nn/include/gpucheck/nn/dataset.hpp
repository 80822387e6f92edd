// Samples with their targets, whole, in one place.
#pragma once

#include <memory>

#include "gpucheck/nn/tensor.hpp"

namespace gpucheck::nn {

class Dataset;
namespace detail {
// For int32 targets of any shape. Throws, naming the first sample at fault, unless lowest <= label < classes.
void require_labels_within(const Dataset& data, int32_t lowest, size_t classes);
}  // namespace detail

// It never changes, and copies share the tensors.
class Dataset {
 public:
  // The first dimension of both counts the samples, and must not be 0. Errors call the data by `name`.
  Dataset(Tensor inputs, Tensor targets, std::string name = "the data set", Location where = Location::here());

  Dataset to(const Stream& stream, Location where = Location::here()) const;

  size_t size() const { return inputs_->shape()[0]; }
  const Tensor& inputs() const { return *inputs_; }
  const Tensor& targets() const { return *targets_; }
  const std::string& name() const { return name_; }

  // Throws, naming the first sample at fault, unless the targets are int32 labels from 0 to classes - 1.
  void require_labels_below(size_t classes) const;

 private:
  friend void detail::require_labels_within(const Dataset& data, int32_t lowest, size_t classes);

  std::shared_ptr<const Tensor> inputs_;
  std::shared_ptr<const Tensor> targets_;
  std::string name_;
  int32_t lowest_label_ = 0;
  int32_t highest_label_ = 0;
};

}  // namespace gpucheck::nn
