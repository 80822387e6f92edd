#include "core/chain.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/activity.hpp"
#include "core/builder.hpp"
#include "core/random.hpp"
#include "gpucheck/nn/layers.hpp"
#include "layers/convolution_run.hpp"

namespace gpucheck::nn::detail {

Chain::Chain(Network& network, Shape input, std::string prefix)
    : network_(network), output_(std::move(input)), prefix_(std::move(prefix)) {}

Chain::~Chain() = default;

Pass Chain::pass_for(size_t stage, const Pass& pass) {
  return {pass.stream, pass.batch, pass.training, random_bits(pass.seed, stage), pass.step};
}

void Chain::add(std::unique_ptr<Layer> layer, Location where) {
  const std::string kind = layer->kind();
  const std::string name = kind + std::to_string(layers_of_kind_[kind] + 1);
  const size_t first_parameter = network_.parameters().size();
  const size_t first_state = network_.layer_states().size();
  ModelBuilder builder(network_, prefix_ + name, where);
  Shape output;
  try {
    output = layer->build(output_, builder);
    if (element_count(output) == 0) throw Error(fmt::format("its output {} is empty.", to_string(output)));
  } catch (const OutOfMemory& error) {
    if (!prefix_.empty()) throw;
    throw OutOfMemory(fmt::format("{} They were for {}; make it smaller.", error.what(), name));
  } catch (const Error& error) {
    const std::string message = fmt::format("{}: {}", name, error.what());
    throw prefix_.empty() ? Error(message, where) : Error(message);
  }
  ++layers_of_kind_[kind];
  if (!absorb(name, *layer)) {
    stages_.push_back({prefix_ + name,
                       std::move(layer),
                       {first_parameter, network_.parameters().size()},
                       {first_state, network_.layer_states().size()},
                       &builder.workspace("output", output, ElementType::float32),
                       &builder.workspace("output.gradient", output, ElementType::float32)});
    extend_runs(builder);
  }
  const std::string settings = builder.settings.empty() ? "" : fmt::format("({})", builder.settings);
  description_ += fmt::format(" {}{} {}", name, settings, to_string(output));
  output_ = std::move(output);
}

// True if the layer needs no stage of its own.
bool Chain::absorb(const std::string& name, Layer& layer) {
  if (dynamic_cast<Flatten*>(&layer) != nullptr) return true;
  const auto* const activation = dynamic_cast<Activation*>(&layer);
  auto* const last = stages_.empty() ? nullptr : dynamic_cast<FusingLayer*>(stages_.back().layer.get());
  if (activation == nullptr || last == nullptr || !last->fuse(activation->function())) return false;
  stages_.back().name += "+" + name;
  return true;
}

void Chain::extend_runs(ModelBuilder& builder) {
  std::optional<ConvolutionRun::Block> block = ConvolutionRun::block_at_end(*this, builder);
  if (!block) return;
  const size_t first = stages_.size() - block->stages();
  if (runs_.empty() || runs_.back().last + 1 != first) {
    runs_.push_back({first, first, std::make_unique<ConvolutionRun>(builder)});
  }
  runs_.back().last = stages_.size() - 1;
  runs_.back().whole->append(std::move(*block));
}

ConvolutionRun* Chain::only_run() {
  const bool has_all = !runs_.empty() && runs_[0].first == 0 && runs_[0].last + 1 == stages_.size();
  return has_all ? runs_[0].whole.get() : nullptr;
}

const Chain::Run* Chain::run_at(size_t Run::*end, size_t stage) const {
  const auto run = std::ranges::find(runs_, stage, end);
  return run != runs_.end() && run->whole->is_usable() ? &*run : nullptr;
}

View<const float> Chain::forward(const Pass& pass, View<const float> input) {
  for (size_t index = 0; index < stages_.size(); ++index) {
    if (const Run* const run = run_at(&Run::first, index)) {
      index = run->last;
      const View<float> output = stages_[index].output->rows<float>(0, pass.batch);
      run->whole->forward({pass, input, output});
      input = output;
      continue;
    }
    Stage& stage = stages_[index];
    const Activity activity(network_, stage.name, " forward");
    const View<float> output = stage.output->rows<float>(0, pass.batch);
    stage.layer->forward({pass_for(index, pass), input, output});
    input = output;
    if (!network_.is_probed()) continue;
    network_.show("output", output);
    for (size_t own = stage.states.first; own < stage.states.end; ++own) {
      LayerState& state = network_.layer_states()[own];
      if (state.value.type() == ElementType::float32) network_.show(state.name, state.value.view<float>());
    }
  }
  return input;
}

View<float> Chain::output_gradient(size_t batch) { return stages_.back().output_gradient->rows<float>(0, batch); }

void Chain::backward(const Pass& pass, View<const float> input, View<float> output_gradient,
                     View<float> input_gradient) {
  const auto rows = [&](Tensor* tensor) { return tensor->rows<float>(0, pass.batch); };
  // Whether anything before this place in the list of parameters learns from a gradient.
  const auto learns_before = [&](size_t parameter) {
    return !input_gradient.empty() || parameter > stages_.front().parameters.first;
  };
  const auto pass_through = [&](size_t first, size_t last) {
    const bool passes_on = first > 0 && learns_before(stages_[first].parameters.first);
    return BackwardPass{pass_for(first, pass), first == 0 ? input : rows(stages_[first - 1].output),
                        rows(stages_[last].output),
                        last + 1 == stages_.size() ? output_gradient : rows(stages_[last].output_gradient),
                        passes_on ? rows(stages_[first - 1].output_gradient) : input_gradient};
  };
  for (size_t index = stages_.size(); index-- > 0 && learns_before(stages_[index].parameters.end);) {
    if (const Run* const run = run_at(&Run::last, index)) {
      run->whole->backward(pass_through(run->first, run->last));
      index = run->first;
      continue;
    }
    Stage& stage = stages_[index];
    const Activity activity(network_, stage.name, " backward");
    const BackwardPass own_pass = pass_through(index, index);
    stage.layer->backward(own_pass);
    if (!network_.is_probed()) continue;
    for (size_t own = stage.parameters.first; own < stage.parameters.end; ++own) {
      Parameter& parameter = network_.parameters()[own];
      network_.show("gradient of " + parameter.name, parameter.gradient.view<float>());
    }
    network_.show("input gradient", own_pass.input_gradient);
  }
}

}  // namespace gpucheck::nn::detail
