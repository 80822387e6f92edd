// The interface of a layer, for the library's and for your own.
#pragma once

#include "gpucheck/nn/tensor.hpp"

namespace gpucheck::nn {

struct Parameter {
  std::string name;  // "dense2.bias"
  Tensor value;
  Tensor gradient;
};

// Gives a layer its device memory. The model owns it and moves it between devices; the references stay valid.
class LayerBuilder {
 public:
  // Drawn uniformly from [-bound, bound], by the model's seed.
  virtual Parameter& parameter(const std::string& name, Shape shape, float bound) = 0;
  // Left for the layer to write.
  virtual Parameter& unwritten_parameter(const std::string& name, Shape shape) = 0;
  // Unwritten, with a row of this shape for each sample of a batch. It lasts from forward() to backward().
  virtual Tensor& workspace(const std::string& name, Shape row, ElementType type) = 0;
  virtual const Stream& stream() const = 0;
  // Zeros at first. It is moved and saved with the parameters, but only the layer changes it.
  virtual Tensor& saved_state(const std::string& name, Shape /*shape*/, ElementType /*type*/) {
    throw Error("this LayerBuilder cannot hold " + name + ". Have it pass saved_state() on to the model's.");
  }

 protected:
  ~LayerBuilder() = default;
};

struct Pass {
  const Stream& stream;
  size_t batch;
  bool training;
  // For random numbers: a seed of this layer's own, and the count of finished steps. The count is on the device,
  // because a recorded step is replayed without running any host code.
  uint64_t seed;
  View<const int64_t> step;
};

struct ForwardPass : Pass {
  View<const float> input;
  View<float> output;
};

struct BackwardPass : Pass {
  View<const float> input;
  View<const float> output;
  View<float> output_gradient;  // may be overwritten
  View<float> input_gradient;   // empty when no earlier layer has parameters
};

// forward() and backward() only queue work on pass.stream: no allocation, transfer or wait.
class Layer {
 public:
  virtual ~Layer() = default;

  // Such as "dense". The model numbers the layers of each kind: dense1, dense2.
  virtual std::string kind() const = 0;
  // Takes the shape of one input sample, and returns that of one output. Throws Error if the input does not suit.
  virtual Shape build(const Shape& input, LayerBuilder& builder) = 0;
  // Writes the whole output.
  virtual void forward(const ForwardPass& pass) = 0;
  // Writes the whole input gradient and each parameter's. Neither has been cleared, so do not add to them.
  virtual void backward(const BackwardPass& pass) = 0;
};

}  // namespace gpucheck::nn
