// The inside of a Sequential: its layers, all of its device memory, and the passes over them.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "gpucheck/nn/sequential.hpp"

namespace gpucheck::nn::detail {

struct Progress {
  int64_t steps = 0;
  int64_t epochs = 0;
  int64_t cursor = 0;  // samples used in this epoch
};

// Shown each result as soon as it is queued. It may change the values.
using Probe = std::function<void(const std::string& layer, const std::string& quantity, View<float> values)>;

class Network {
 public:
  Network(Shape input, Stream stream, uint64_t seed, Location where);

  void add(std::unique_ptr<Layer> layer, Location where);
  void move_to(const Stream& stream, Location where);

  // Throws unless `inputs` is a batch that this model can take as it is.
  void require_inputs(const Tensor& inputs, const std::string& what, Location where) const;
  // Makes room for batches up to this size.
  void reserve(size_t batch, Location where);
  // Returns the batch size to use. It keeps to the room that training made, if that is enough to be efficient.
  size_t reserve_for_inference(size_t samples, Location where);
  View<const float> forward(View<const float> input, size_t batch, bool training, const Probe& probe = {});
  View<float> output_gradient(size_t batch);
  void backward(View<const float> input, size_t batch, const Probe& probe = {});

  // A tensor that moves and is saved with the model. It starts as zeros.
  Tensor& state(const std::string& name, const Shape& shape, ElementType type, Location where);
  const std::map<std::string, Tensor>& states() const { return states_; }
  // Takes over a checkpoint's state, in place of all that it had.
  void restore(std::map<std::string, Tensor> states, uint64_t seed, Progress progress);

  // The host's copy of the clock, kept in step by whoever queues the kernel that advances the device's.
  Progress& progress() { return progress_; }
  void upload_progress();
  View<int64_t> clock() { return clock_.view<int64_t>(); }

  // Changes whenever recorded work would no longer be right.
  uint64_t generation() const { return generation_; }
  const Stream& stream() const { return stream_; }
  uint64_t seed() const { return seed_; }
  const Shape& input_shape() const { return input_; }
  const Shape& output_shape() const { return output_; }
  std::deque<Parameter>& parameters() { return parameters_; }
  // "[784] dense1 [32] relu1 [32] dense2 [10]"
  const std::string& architecture() const { return architecture_; }
  // The name of the model's tensor that holds `address`; empty if none does.
  std::string name_at(const void* address) const;
  // The layer whose pass is being queued, such as "dense1 forward"; empty between passes.
  const std::string& activity() const { return activity_; }

  bool stops_at_nan = false;

 private:
  class Builder;
  friend class Activity;

  // Memory with a row for each sample of a batch. Its contents do not outlast a step.
  struct Workspace {
    std::string name;
    Shape row;
    ElementType type;
    Tensor tensor;
  };

  struct Stage {
    std::string name;  // "dense1+relu1" when fused
    std::unique_ptr<Layer> layer;
    size_t first_parameter, end_parameter;
    Tensor* output;
    Tensor* output_gradient;
  };

  Tensor& add_workspace(std::string name, Shape row, ElementType type);
  void place(const std::string& name, std::unique_ptr<Layer> layer, const Shape& output, size_t first_parameter);
  void release_workspaces();
  Pass pass_for(size_t stage, size_t batch, bool training);

  Shape input_;
  Shape output_;
  Stream stream_;
  uint64_t seed_;
  std::string architecture_;
  std::map<std::string, int> layers_of_kind_;
  std::vector<Stage> stages_;

  // Deques, because layers keep references to the elements.
  std::deque<Parameter> parameters_;
  std::deque<Workspace> workspaces_;
  std::map<std::string, Tensor> states_;
  Tensor clock_;
  Progress progress_;

  size_t capacity_ = 0;
  bool has_gradients_ = false;
  uint64_t generation_ = 0;
  std::string activity_;
};

}  // namespace gpucheck::nn::detail
