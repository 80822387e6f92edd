#include "gpucheck/nn/dataset.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace gpucheck::nn {

Dataset::Dataset(Tensor inputs, Tensor targets, std::string name, Location where) : name_(std::move(name)) {
  if (inputs.shape().empty() || targets.shape().empty() || inputs.shape()[0] != targets.shape()[0]) {
    throw Error(fmt::format("{} has inputs {} and targets {}. Both must begin with the number of samples.", name_,
                            to_string(inputs.shape()), to_string(targets.shape())),
                where);
  }
  if (inputs.size() == 0 || targets.size() == 0) throw Error(fmt::format("{} is empty.", name_), where);
  if (inputs.device() != targets.device()) {
    throw Error(fmt::format("{} has its inputs on {}, but its targets on {}. Move one with to(stream).", name_,
                            inputs.place(), targets.place()),
                where);
  }
  if (targets.type() == ElementType::int32) {
    const auto [lowest, highest] = std::ranges::minmax(targets.values<int32_t>(where));
    lowest_label_ = lowest;
    highest_label_ = highest;
  }
  // Any stream may use the data from here on.
  for (const Tensor* tensor : {&inputs, &targets}) {
    if (tensor->stream()) tensor->stream()->synchronize(where);
  }
  inputs_ = std::make_shared<Tensor>(std::move(inputs));
  targets_ = std::make_shared<Tensor>(std::move(targets));
}

Dataset Dataset::to(const Stream& stream, Location where) const {
  const auto moved = [&](const Tensor& tensor, const char* name) {
    auto twin = std::make_shared<Tensor>(tensor.to(stream, where));
    twin->set_name(name);
    return twin;
  };
  Dataset there = *this;
  there.inputs_ = moved(*inputs_, "data.inputs");
  there.targets_ = moved(*targets_, "data.targets");
  return there;
}

void Dataset::require_labels_below(size_t classes) const {
  if (targets_->type() != ElementType::int32 || targets_->size() != size()) {
    throw Error(
        fmt::format("the targets of {} are {} {}, but labels are int32 [{}]. Give each sample its class number.", name_,
                    to_string(targets_->type()), to_string(targets_->shape()), size()));
  }
  detail::require_labels_within(*this, 0, classes);
}

void detail::require_labels_within(const Dataset& data, int32_t lowest, size_t classes) {
  const auto out_of_range = [&](int32_t label) { return label < lowest || std::cmp_greater_equal(label, classes); };
  if (!out_of_range(data.lowest_label_) && !out_of_range(data.highest_label_)) return;
  const std::vector<int32_t> labels = data.targets().values<int32_t>();
  const auto stray = std::ranges::find_if(labels, out_of_range);
  const size_t sample = static_cast<size_t>(stray - labels.begin()) / (labels.size() / data.size());
  throw Error(
      fmt::format("sample {} (from 0) of {} has the label {}, but the model's {} outputs allow 0 to {}. Mend the "
                  "label, or widen the last layer.",
                  sample, data.name(), *stray, classes, classes - 1));
}

}  // namespace gpucheck::nn
