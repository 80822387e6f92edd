// Convolutions that each have a BatchNorm, and residual blocks of them, run as a whole in bf16 with the channels last.
#pragma once

#include <optional>

#include "core/builder.hpp"
#include "pixels/pixels.hpp"

namespace gpucheck::nn::detail {

// Its activations borrow the workspaces of its convolutions, so the layers can still run one by one.
class ConvolutionRun {
 public:
  // A Conv2d and its BatchNorm.
  struct Pair {
    const Chain* chain;
    size_t first_stage;
    pixels::Rooms<Tensor*> rooms;

    const Chain::Stage& convolution() const { return chain->stages()[first_stage]; }
    const Chain::Stage& norm() const { return chain->stages()[first_stage + 1]; }
  };

  // A single pair, or a Residual of them.
  struct Block {
    std::vector<Pair> main;
    std::optional<Pair> shortcut;
    const Nonlinearity* function;  // It may be fused after the block was found.
    bool is_residual;

    size_t stages() const { return is_residual ? 1 : 2; }
    size_t pairs() const { return main.size() + (shortcut ? 1 : 0); }
  };

  // The block that the chain's newest stage completes, if any. A Residual's own runs are given up for it.
  static std::optional<Block> block_at_end(const Chain& chain, ModelBuilder& builder);

  explicit ConvolutionRun(ModelBuilder& builder);
  ConvolutionRun(const ConvolutionRun&) = delete;
  ConvolutionRun& operator=(const ConvolutionRun&) = delete;

  void append(Block block) { blocks_.push_back(std::move(block)); }
  // Not while a probe or the NaN watch needs each layer's floats.
  bool is_usable() const;
  void forward(const ForwardPass& pass) const;
  void backward(const BackwardPass& pass) const;

 private:
  static std::optional<Block> pair_at_end(const Chain& chain, ModelBuilder& builder);
  static std::optional<Block> block_of(const Residual& residual);
  static pixels::Geometry geometry_of(const Pair& pair);
  static Nonlinearity function_of(const Pair& pair);
  static pixels::Unit unit_of(const Pair& pair, const Pass& pass, View<ops::Bf16> input);

  bool suits(size_t batch, const Stream& stream) const;
  // Of each block, the shortcut's and then the main ones.
  std::vector<pixels::Unit> units(const Pass& pass) const;
  void forward(const Block& block, std::span<const pixels::Unit> units, const Stream& stream) const;
  void backward(const Block& block, std::span<const pixels::Unit> units, View<ops::Bf16> input_gradient,
                const Stream& stream) const;

  Network& network_;
  std::vector<Block> blocks_;
  Tensor *input_, *input_gradient_;
};

}  // namespace gpucheck::nn::detail
