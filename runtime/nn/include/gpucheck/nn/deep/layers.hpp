// The layers of deep nets. Parameters have PyTorch's names, layouts and initial distributions.
#pragma once

#include <concepts>
#include <memory>

#include "gpucheck/nn/layers.hpp"

namespace gpucheck::nn {

struct RecurrentOptions {
  size_t layers = 1;
  bool bidirectional = false;
  // Gives the top layer's last state in each direction, in place of its state at every step.
  bool final_state = false;
};

namespace detail {

class Network;
class Passes;

// A layer that keeps its working parts out of this header. build() makes them.
class OpaqueLayer : public FusingLayer {
 public:
  bool fuse(Nonlinearity next) final;
  void forward(const ForwardPass& pass) final;
  void backward(const BackwardPass& pass) final;

 protected:
  std::shared_ptr<Passes> passes_;
};

enum class CellKind { rnn, gru, lstm };

// [steps, inputs] to [steps, directions * hidden], from a state of zeros. Steps of padding give zeros.
template <CellKind kCell>
class Recurrent final : public OpaqueLayer {
 public:
  Recurrent(size_t inputs, size_t hidden, RecurrentOptions options = {})
      : inputs_(inputs), hidden_(hidden), options_(options) {}

  std::string kind() const override;
  Shape build(const Shape& input, LayerBuilder& builder) override;

 private:
  size_t inputs_, hidden_;
  RecurrentOptions options_;
};

extern template class Recurrent<CellKind::rnn>;
extern template class Recurrent<CellKind::gru>;
extern template class Recurrent<CellKind::lstm>;

}  // namespace detail

using RNN = detail::Recurrent<detail::CellKind::rnn>;  // with tanh
using GRU = detail::Recurrent<detail::CellKind::gru>;
using LSTM = detail::Recurrent<detail::CellKind::lstm>;

// int32 ids [...] to [..., width], as a model's first layer. A negative id is padding: it gives zeros, and a sequence
// ends after its last other id.
class Embedding final : public Layer {
 public:
  Embedding(size_t vocabulary, size_t width) : vocabulary_(vocabulary), width_(width) {}

  std::string kind() const override { return "embedding"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  size_t vocabulary_, width_;
  detail::Network* network_ = nullptr;
  Parameter* weight_ = nullptr;
  Tensor* shares_ = nullptr;
  Tensor* lengths_ = nullptr;
};

// Adds a learned vector to each step of [steps, width].
class PositionEmbedding final : public Layer {
 public:
  std::string kind() const override { return "position"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  Parameter* weight_ = nullptr;
};

// Ends each sequence of [steps, features] after the last step that holds anything but `padding`, which may be NaN.
// The steps after it become zeros, and later recurrent layers skip them.
class Masking final : public Layer {
 public:
  explicit Masking(float padding) : padding_(padding) {}

  std::string kind() const override { return "masking"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  float padding_;
  size_t features_ = 0;
  Tensor* lengths_ = nullptr;
};

// Over [steps, width], each step attends to itself and to those before it.
class CausalSelfAttention final : public detail::OpaqueLayer {
 public:
  CausalSelfAttention(size_t width, size_t heads) : width_(width), heads_(heads) {}

  size_t heads() const { return heads_; }
  std::string kind() const override { return "attention"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;

 private:
  size_t width_, heads_;
};

// Normalizes each channel of [channels, ...]: by the batch in training, and otherwise by the running statistics.
// Those also serve, unchanged, for a training batch with a single value in each channel.
class BatchNorm final : public detail::BiasedLayer {
 public:
  explicit BatchNorm(size_t channels, float epsilon = 1e-5F, float momentum = 0.1F)
      : channels_(channels), epsilon_(epsilon), momentum_(momentum) {}

  std::string kind() const override { return "batchnorm"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  friend class detail::ConvolutionRun;

  size_t channels_;
  float epsilon_, momentum_;
  Tensor* running_mean_ = nullptr;
  Tensor* running_variance_ = nullptr;
  Tensor* batches_ = nullptr;
  Tensor* shares_ = nullptr;
  Tensor* statistics_ = nullptr;
};

// Over the last dimension.
class LayerNorm final : public Layer {
 public:
  explicit LayerNorm(size_t width, float epsilon = 1e-5F) : width_(width), epsilon_(epsilon) {}

  float epsilon() const { return epsilon_; }
  std::string kind() const override { return "layernorm"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  size_t width_;
  float epsilon_;
  Parameter* weight_ = nullptr;
  Parameter* bias_ = nullptr;
  Tensor* statistics_ = nullptr;
  Tensor* shares_ = nullptr;
};

// The exact form, with erf.
class GELU final : public Layer {
 public:
  std::string kind() const override { return "gelu"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;
};

// Rows and columns that do not fill a window are dropped.
class AvgPool2d final : public Layer {
 public:
  explicit AvgPool2d(size_t size) : AvgPool2d(size, size) {}
  AvgPool2d(size_t size, size_t stride) : size_(size), stride_(stride) {}

  std::string kind() const override { return "avgpool"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;
  void forward(const ForwardPass& pass) override;
  void backward(const BackwardPass& pass) override;

 private:
  size_t size_, stride_;
  detail::Window window_{};
};

// layers(x) + x, or layers(x) + shortcut(x). Its layers are named residual1.conv1 and residual1.shortcut.conv1.
class Residual final : public detail::OpaqueLayer {
 public:
  template <std::derived_from<Layer>... Layers>
  explicit Residual(Layers... layers) {
    (layers_.push_back(std::make_unique<Layers>(std::move(layers))), ...);
  }

  template <std::derived_from<Layer>... Layers>
  Residual shortcut(Layers... layers) && {
    (shortcut_.push_back(std::make_unique<Layers>(std::move(layers))), ...);
    return std::move(*this);
  }

  std::string kind() const override { return "residual"; }
  Shape build(const Shape& input, LayerBuilder& builder) override;

 private:
  friend class detail::ConvolutionRun;

  std::vector<std::unique_ptr<Layer>> layers_, shortcut_;
};

}  // namespace gpucheck::nn
