#include "core/network.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/activity.hpp"
#include "core/random.hpp"
#include "core/shapes.hpp"
#include "gpucheck/copy.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn::detail {
namespace {

Tensor named(Tensor tensor, const std::string& name) {
  tensor.set_name(name);
  return tensor;
}

Tensor new_clock(const Progress& progress, const Stream& stream, Location where) {
  const std::vector<int64_t> fields{progress.steps, progress.epochs, progress.cursor};
  return named(Tensor::on_host({ops::kClockFields}, fields).to(stream, where), "model.clock");
}

}  // namespace

class Network::Builder final : public LayerBuilder {
 public:
  Builder(Network& network, std::string layer, Location where)
      : network_(network), prefix_(std::move(layer) + "."), where_(where) {}

  Parameter& unwritten_parameter(const std::string& name, Shape shape) override {
    const std::string full = prefix_ + name;
    if (element_count(shape) == 0) throw Error(fmt::format("{} would be empty: {}.", full, to_string(shape)));
    for (const Parameter& other : network_.parameters_) {
      if (other.name == full) throw Error(fmt::format("there are two parameters named {}.", full));
    }
    const auto allocate = [&] { return Tensor::uninitialized(shape, ElementType::float32, stream(), where_); };
    return network_.parameters_.emplace_back(
        Parameter{full, named(allocate(), full), named(allocate(), full + ".gradient")});
  }

  Parameter& parameter(const std::string& name, Shape shape, float bound) override {
    const uint64_t key = key_for(network_.seed_, Purpose::weights, network_.parameters_.size());
    Parameter& made = unwritten_parameter(name, std::move(shape));
    std::vector<float> values(made.value.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = (2 * random_unit(key, i) - 1) * bound;
    upload(made.value.view<float>(), values, stream(), where_);
    return made;
  }

  Tensor& workspace(const std::string& name, Shape row, ElementType type) override {
    return network_.add_workspace(prefix_ + name, std::move(row), type);
  }

  const Stream& stream() const override { return network_.stream_; }

 private:
  Network& network_;
  std::string prefix_;
  Location where_;
};

Network::Network(Shape input, Stream stream, uint64_t seed, Location where)
    : input_(std::move(input)),
      output_(input_),
      stream_(std::move(stream)),
      seed_(seed),
      architecture_(to_string(input_)),
      clock_(new_clock({}, stream_, where)) {
  if (element_count(input_) == 0) throw Error(fmt::format("a sample of {} is empty.", to_string(input_)), where);
}

Tensor& Network::add_workspace(std::string name, Shape row, ElementType type) {
  return workspaces_.emplace_back(Workspace{std::move(name), std::move(row), type, {}}).tensor;
}

void Network::add(std::unique_ptr<Layer> layer, Location where) {
  const std::string kind = layer->kind();
  const std::string name = kind + std::to_string(layers_of_kind_[kind] + 1);
  const size_t first_parameter = parameters_.size();
  const size_t first_workspace = workspaces_.size();
  Shape output;
  try {
    try {
      Builder builder(*this, name, where);
      output = layer->build(output_, builder);
      if (element_count(output) == 0) throw Error(fmt::format("its output {} is empty.", to_string(output)));
    } catch (...) {
      parameters_.resize(first_parameter);
      workspaces_.resize(first_workspace);
      throw;
    }
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(fmt::format("{} They were for {}; make it smaller.", error.what(), name));
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", name, error.what()), where);
  }
  ++layers_of_kind_[kind];
  place(name, std::move(layer), output, first_parameter);
  architecture_ += fmt::format(" {} {}", name, to_string(output));
  output_ = std::move(output);
  has_gradients_ = false;
  release_workspaces();
}

void Network::place(const std::string& name, std::unique_ptr<Layer> layer, const Shape& output,
                    size_t first_parameter) {
  if (dynamic_cast<Flatten*>(layer.get()) != nullptr) return;
  const auto* const activation = dynamic_cast<Activation*>(layer.get());
  auto* const biased = stages_.empty() ? nullptr : dynamic_cast<BiasedLayer*>(stages_.back().layer.get());
  if (activation != nullptr && biased != nullptr && biased->fuse(activation->function())) {
    stages_.back().name += "+" + name;
    return;
  }
  stages_.push_back({name, std::move(layer), first_parameter, parameters_.size(),
                     &add_workspace(name + ".output", output, ElementType::float32),
                     &add_workspace(name + ".output.gradient", output, ElementType::float32)});
}

void Network::release_workspaces() {
  for (Workspace& workspace : workspaces_) workspace.tensor = {};
  capacity_ = 0;
  ++generation_;
}

void Network::reserve(size_t batch, Location where) {
  if (batch <= capacity_) return;
  release_workspaces();
  for (Workspace& workspace : workspaces_) {
    try {
      workspace.tensor = Tensor::uninitialized(batch_of(batch, workspace.row), workspace.type, stream_, where);
    } catch (const OutOfMemory& error) {
      release_workspaces();
      throw OutOfMemory(fmt::format("{} They were for {} at a batch of {}; use a smaller batch.", error.what(),
                                    workspace.name, batch));
    }
    workspace.tensor.set_name(workspace.name);
  }
  capacity_ = batch;
}

size_t Network::reserve_for_inference(size_t samples, Location where) {
  constexpr size_t kEfficientBatch = 128;
  constexpr size_t kMostBytes = size_t{256} << 20;
  size_t row_bytes = 1;
  for (const Workspace& workspace : workspaces_)
    row_bytes += element_count(workspace.row) * element_bytes(workspace.type);
  reserve(std::min({samples, kEfficientBatch, kMostBytes / row_bytes + 1}), where);
  return std::min(samples, capacity_);
}

void Network::move_to(const Stream& stream, Location where) {
  stream_.synchronize(where);
  release_workspaces();
  // Everything is copied before anything is replaced, so running out of memory leaves the model whole.
  std::vector<std::pair<Tensor*, Tensor>> moves;
  const auto move = [&](Tensor& tensor, const std::string& name, bool written) {
    Tensor twin =
        written ? tensor.to(stream, where) : Tensor::uninitialized(tensor.shape(), tensor.type(), stream, where);
    moves.emplace_back(&tensor, named(std::move(twin), name));
  };
  for (Parameter& parameter : parameters_) {
    move(parameter.value, parameter.name, true);
    move(parameter.gradient, parameter.name + ".gradient", has_gradients_);
  }
  for (auto& [name, tensor] : states_) move(tensor, name, true);
  moves.emplace_back(&clock_, new_clock(progress_, stream, where));
  for (auto& [place, twin] : moves) *place = std::move(twin);
  stream_ = stream;
}

void Network::require_inputs(const Tensor& inputs, const std::string& what, Location where) const {
  if (stages_.empty()) throw Error("the model has no layer that computes anything. Add one with add().", where);
  if (inputs.device() != stream_.device()) {
    throw Error(fmt::format("the model is on {}, but {} is on {}. Move it first with to(model.stream()).",
                            stream_.device().name(), what, inputs.place()),
                where);
  }
  if (inputs.type() != ElementType::float32) {
    throw Error(fmt::format("the model's weights are float32, but {} holds {}. Convert it to float first.", what,
                            to_string(inputs.type())),
                where);
  }
  if (inputs.shape().empty() || sample_of(inputs.shape()) != input_) {
    const size_t each = element_count(input_);
    const bool reshapes = inputs.size() == each || element_count(sample_of(inputs.shape())) == each;
    throw Error(
        fmt::format("the model takes samples of {}, but {} is {}, which is samples of {}. {}", to_string(input_), what,
                    to_string(inputs.shape()), to_string(sample_of(inputs.shape())),
                    reshapes ? fmt::format("Reshape it to {}.", to_string(batch_of(inputs.size() / each, input_)))
                             : "Build the model for that shape."),
        where);
  }
}

Pass Network::pass_for(size_t stage, size_t batch, bool training) {
  return {stream_, batch, training, key_for(seed_, Purpose::layers, stage), clock().subview(ops::kSteps, 1)};
}

View<const float> Network::forward(View<const float> input, size_t batch, bool training, const Probe& probe) {
  for (size_t index = 0; index < stages_.size(); ++index) {
    Stage& stage = stages_[index];
    const Activity activity(*this, stage.name + " forward");
    const View<float> output = stage.output->rows<float>(0, batch);
    stage.layer->forward({pass_for(index, batch, training), input, output});
    if (probe) probe(stage.name, "output", output);
    input = output;
  }
  return input;
}

View<float> Network::output_gradient(size_t batch) { return stages_.back().output_gradient->rows<float>(0, batch); }

void Network::backward(View<const float> input, size_t batch, const Probe& probe) {
  for (size_t index = stages_.size(); index-- > 0 && stages_[index].end_parameter > 0;) {
    Stage& stage = stages_[index];
    const Activity activity(*this, stage.name + " backward");
    const BackwardPass pass{
        pass_for(index, batch, true), index == 0 ? input : stages_[index - 1].output->rows<float>(0, batch),
        stage.output->rows<float>(0, batch), stage.output_gradient->rows<float>(0, batch),
        stage.first_parameter == 0 ? View<float>() : stages_[index - 1].output_gradient->rows<float>(0, batch)};
    stage.layer->backward(pass);
    if (!probe) continue;
    for (size_t own = stage.first_parameter; own < stage.end_parameter; ++own) {
      probe(stage.name, "gradient of " + parameters_[own].name, parameters_[own].gradient.view<float>());
    }
    probe(stage.name, "input gradient", pass.input_gradient);
  }
  has_gradients_ = true;
}

Tensor& Network::state(const std::string& name, const Shape& shape, ElementType type, Location where) {
  auto found = states_.find(name);
  if (found == states_.end())
    found = states_.emplace(name, named(Tensor::zeros(shape, type, stream_, where), name)).first;
  Tensor& tensor = found->second;
  if (tensor.shape() == shape && tensor.type() == type) return tensor;
  throw Error(fmt::format("the loaded optimizer state {} is {} {}, but should be {} {}.", name,
                          to_string(tensor.type()), to_string(tensor.shape()), to_string(type), to_string(shape)),
              where);
}

void Network::restore(std::map<std::string, Tensor> states, uint64_t seed, Progress progress) {
  states_ = std::move(states);
  for (auto& [name, tensor] : states_) tensor.set_name(name);
  seed_ = seed;
  progress_ = progress;
  upload_progress();
  ++generation_;
}

void Network::upload_progress() {
  upload(clock(), std::array{progress_.steps, progress_.epochs, progress_.cursor}, stream_);
}

std::string Network::name_at(const void* address) const {
  const auto holds = [&](const Tensor& tensor) {
    if (!tensor.device()) return false;
    const View<const std::byte> bytes = tensor.bytes();
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(bytes.data()) < bytes.size();
  };
  for (const Parameter& parameter : parameters_) {
    if (holds(parameter.value)) return parameter.name;
    if (holds(parameter.gradient)) return parameter.name + ".gradient";
  }
  for (const Workspace& workspace : workspaces_) {
    if (holds(workspace.tensor)) return workspace.name;
  }
  for (const auto& [name, tensor] : states_) {
    if (holds(tensor)) return name;
  }
  return "";
}

}  // namespace gpucheck::nn::detail
