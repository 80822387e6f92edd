// A model: layers in a row, with their parameters, gradients and optimizer state on one device.
#pragma once

#include <concepts>
#include <memory>

#include "gpucheck/nn/layer.hpp"

namespace gpucheck::nn {
namespace detail {
class Network;
}

class Sequential {
 public:
  // `input` is the shape of one sample. The seed decides the initial weights, the shuffling and Dropout.
  Sequential(Shape input, Stream stream, uint64_t seed = 0, Location where = Location::here());
  Sequential(Sequential&&) noexcept;
  Sequential& operator=(Sequential&&) noexcept;
  ~Sequential();

  // Allocates the layer's parameters. Throws, and changes nothing, if it does not fit the layer before it.
  template <std::derived_from<Layer> L>
  Sequential& add(L layer, Location where = Location::here()) {
    return add(std::unique_ptr<Layer>(new L(std::move(layer))), where);
  }
  Sequential& add(std::unique_ptr<Layer> layer, Location where = Location::here());

  // Moves the parameters, the gradients and the optimizer's state; all of them, or on failure none.
  void to(const Stream& stream, Location where = Location::here());
  void to(Device device, Location where = Location::here()) { to(Stream(device), where); }

  // The outputs for [samples, ...] inputs on the model's device, with Dropout off. Ids are checked, which waits.
  Tensor predict(const Tensor& inputs, Location where = Location::here());

  // Lets the layers' matrix products round their factors. Weights, sums and all other arithmetic stay in fp32.
  using Precision = gpucheck::detail::Precision;  // fp32, tf32 or bf16
  void set_precision(Precision precision);

  // Checks the operands of every kernel, and throws NotFinite at the first NaN or infinity. Much slower.
  void stop_at_nan(bool enabled);

  const Stream& stream() const;
  Device device() const { return stream().device(); }
  const Shape& input_shape() const;
  const Shape& output_shape() const;
  // Write to their tensors, but do not replace them.
  std::vector<Parameter*> parameters();
  Parameter& parameter(const std::string& name, Location where = Location::here());

  detail::Network& network() const { return *network_; }

 private:
  std::shared_ptr<detail::Network> network_;
  friend class Trainer;
};

class NotFinite : public Error {
 public:
  enum class Origin {
    poison,      // memory that nothing wrote; told apart only under the engine
    arithmetic,  // made from finite operands
    given,       // already in the data or the weights
  };

  NotFinite(const std::string& message, Origin origin, Location where) : Error(message, where), origin_(origin) {}
  Origin origin() const { return origin_; }

 private:
  Origin origin_;
};

}  // namespace gpucheck::nn
