// Layers in a row: those of a model, or of one branch of a residual block.
#pragma once

#include <map>
#include <memory>

#include "gpucheck/nn/layer.hpp"

namespace gpucheck::nn::detail {

class ConvolutionRun;
class ModelBuilder;
class Network;

class Chain {
 public:
  // A layer's part of one of the network's lists.
  struct Owned {
    size_t first, end;
  };

  struct Stage {
    std::string name;  // "dense1+relu1" when fused
    std::unique_ptr<Layer> layer;
    Owned parameters, states;
    Tensor* output;
    Tensor* output_gradient;
  };

  // With the seed of that stage.
  static Pass pass_for(size_t stage, const Pass& pass);

  // `prefix` begins the name of each layer. It is empty for the model's own chain.
  Chain(Network& network, Shape input, std::string prefix);
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;
  ~Chain();

  // If it throws, the network must take back the memory that the layer asked for.
  void add(std::unique_ptr<Layer> layer, Location where);

  // Each layer's seed is drawn from the pass's.
  View<const float> forward(const Pass& pass, View<const float> input);
  View<float> output_gradient(size_t batch);
  // It may overwrite `output_gradient`. `input_gradient` is empty if it is not wanted.
  void backward(const Pass& pass, View<const float> input, View<float> output_gradient, View<float> input_gradient);

  const std::vector<Stage>& stages() const { return stages_; }
  bool empty() const { return stages_.empty(); }
  const Shape& output_shape() const { return output_; }
  // " dense1 [32] relu1 [32]"
  const std::string& description() const { return description_; }
  // Null unless a single run has all of the stages.
  ConvolutionRun* only_run();

 private:
  // Stages that can also run as a whole.
  struct Run {
    size_t first, last;
    std::unique_ptr<ConvolutionRun> whole;
  };

  bool absorb(const std::string& name, Layer& layer);
  void extend_runs(ModelBuilder& builder);
  // The run whose first or last stage this is, if it is to be used now.
  const Run* run_at(size_t Run::*end, size_t stage) const;

  Network& network_;
  Shape output_;
  std::string prefix_;
  std::string description_;
  std::map<std::string, int> layers_of_kind_;
  std::vector<Stage> stages_;
  std::vector<Run> runs_;
};

}  // namespace gpucheck::nn::detail
