#include "gpucheck/nn/sequential.hpp"

#include <fmt/core.h>

#include "core/nan_watch.hpp"
#include "core/shapes.hpp"
#include "gpucheck/copy.hpp"
#include "gpucheck/profile_range.hpp"

namespace gpucheck::nn {

Sequential::Sequential(Shape input, Stream stream, uint64_t seed, Location where)
    : network_(std::make_shared<detail::Network>(std::move(input), std::move(stream), seed, where)) {}
Sequential::Sequential(Sequential&&) noexcept = default;
Sequential& Sequential::operator=(Sequential&&) noexcept = default;
Sequential::~Sequential() = default;

Sequential& Sequential::add(std::unique_ptr<Layer> layer, Location where) {
  if (!layer) throw Error("add: the layer is null.", where);
  network_->add(std::move(layer), where);
  return *this;
}

void Sequential::to(const Stream& stream, Location where) { network_->move_to(stream, where); }

Tensor Sequential::predict(const Tensor& inputs, Location where) {
  network_->require_inputs(inputs, "the input", where);
  const ProfileRange range("predict");
  const size_t samples = inputs.shape()[0];
  Tensor outputs =
      Tensor::uninitialized(detail::batch_of(samples, output_shape()), ElementType::float32, stream(), where);
  outputs.set_name("prediction");
  const size_t most = network_->reserve_for_inference(samples, where);
  stream().wait_for(*inputs.stream(), where);
  const auto watch = detail::NanWatch::start(*network_, where);
  for (size_t first = 0; first < samples; first += most) {
    const size_t batch = std::min(most, samples - first);
    copy(outputs.rows<float>(first, batch), network_->forward(inputs, first, batch, false), stream());
  }
  return outputs;
}

void Sequential::set_precision(Precision precision) { network_->set_precision(precision); }
void Sequential::stop_at_nan(bool enabled) { network_->stops_at_nan = enabled; }
const Stream& Sequential::stream() const { return network_->stream(); }
const Shape& Sequential::input_shape() const { return network_->input_shape(); }
const Shape& Sequential::output_shape() const { return network_->output_shape(); }

std::vector<Parameter*> Sequential::parameters() {
  std::vector<Parameter*> all;
  for (Parameter& parameter : network_->parameters()) all.push_back(&parameter);
  return all;
}

Parameter& Sequential::parameter(const std::string& name, Location where) {
  std::string names;
  for (Parameter& parameter : network_->parameters()) {
    if (parameter.name == name) return parameter;
    names.append(" ").append(parameter.name);
  }
  throw Error(fmt::format("the model has no parameter {}. It has:{}", name, names), where);
}

}  // namespace gpucheck::nn
