// The built-in layers. Parameters have PyTorch's layout and its default initial range.
#pragma once

#include "gpucheck/nn/layer.hpp"

namespace gpucheck::nn {
namespace detail {

class ConvolutionRun;

enum class Nonlinearity { none, relu, sigmoid, tanh };

// A square window that slides over the planes of one sample.
struct Window {
  int channels, height, width;
  int size, stride, padding;
  int out_height, out_width;
};

// A layer whose last kernel may also apply the activation that follows it.
class FusingLayer : public Layer {
 public:
  virtual bool fuse(Nonlinearity next) = 0;
};

class BiasedLayer : public FusingLayer {
 public:
  bool fuse(Nonlinearity next) final;

 protected:
  Nonlinearity nonlinearity_ = Nonlinearity::none;
  Parameter* weight_ = nullptr;
  Parameter* bias_ = nullptr;
};

class Activation : public Layer {
 public:
  explicit Activation(Nonlinearity function) : function_(function) {}

  Nonlinearity function() const { return function_; }
  std::string kind() const final;
  Shape build(const Shape& input, LayerBuilder& builder) final;
  void forward(const ForwardPass& pass) final;
  void backward(const BackwardPass& pass) final;

 private:
  Nonlinearity function_;
};

}  // namespace detail

// Maps the last dimension: [..., inputs] to [..., outputs].
class Dense final : public detail::BiasedLayer {
 public:
  Dense(size_t inputs, size_t outputs) : inputs_(inputs), outputs_(outputs) {}

  std::string kind() const override { return "dense"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  size_t inputs_;
  size_t outputs_;
  Tensor* bias_shares_ = nullptr;
};

// [in_channels, height, width] to [out_channels, height', width'], with a square kernel and zero padding.
class Conv2d final : public detail::BiasedLayer {
 public:
  Conv2d(size_t in_channels, size_t out_channels, size_t size, size_t stride = 1, size_t padding = 0)
      : in_channels_(in_channels), out_channels_(out_channels), size_(size), stride_(stride), padding_(padding) {}

  std::string kind() const override { return "conv"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  friend class detail::ConvolutionRun;

  bool is_tiled() const;

  size_t in_channels_, out_channels_, size_, stride_, padding_;
  size_t patch_ = 0;      // inputs under the kernel
  size_t positions_ = 0;  // of the kernel
  detail::Window window_{};
  Tensor* tile_room_ = nullptr;
  Tensor* patches_ = nullptr;
  Tensor* weight_shares_ = nullptr;
  Tensor* bias_shares_ = nullptr;
};

// Rows and columns that do not fill a window are dropped.
class MaxPool2d final : public Layer {
 public:
  explicit MaxPool2d(size_t size) : MaxPool2d(size, size) {}
  MaxPool2d(size_t size, size_t stride) : size_(size), stride_(stride) {}

  std::string kind() const override { return "pool"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  size_t size_, stride_;
  detail::Window window_{};
  Tensor* winners_ = nullptr;
};

class Flatten final : public Layer {
 public:
  std::string kind() const override { return "flatten"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;
};

// In training, zeroes this share of the values and scales up the rest. Otherwise it changes nothing.
class Dropout final : public Layer {
 public:
  explicit Dropout(float rate) : rate_(rate) {}

  float rate() const { return rate_; }
  std::string kind() const override { return "dropout"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  float rate_;
};

struct ReLU final : detail::Activation {
  ReLU() : Activation(detail::Nonlinearity::relu) {}
};

struct Sigmoid final : detail::Activation {
  Sigmoid() : Activation(detail::Nonlinearity::sigmoid) {}
};

struct Tanh final : detail::Activation {
  Tanh() : Activation(detail::Nonlinearity::tanh) {}
};

// Over the last dimension.
class Softmax final : public Layer {
 public:
  std::string kind() const override { return "softmax"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  size_t width_ = 0;
};

}  // namespace gpucheck::nn
