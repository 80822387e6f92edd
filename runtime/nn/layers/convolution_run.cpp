#include "layers/convolution_run.hpp"

#include <algorithm>
#include <tuple>

#include "core/activity.hpp"
#include "gpucheck/enqueue.hpp"
#include "layers/passes.hpp"

namespace gpucheck::nn::detail {

std::optional<ConvolutionRun::Block> ConvolutionRun::block_at_end(const Chain& chain, ModelBuilder& builder) {
  const auto* const residual = dynamic_cast<const Residual*>(chain.stages().back().layer.get());
  return residual != nullptr ? block_of(*residual) : pair_at_end(chain, builder);
}

std::optional<ConvolutionRun::Block> ConvolutionRun::pair_at_end(const Chain& chain, ModelBuilder& builder) {
  if (chain.stages().size() < 2) return std::nullopt;
  Pair pair{&chain, chain.stages().size() - 2, {}};
  const auto* const convolution = dynamic_cast<const Conv2d*>(pair.convolution().layer.get());
  const auto* const norm = dynamic_cast<const BatchNorm*>(pair.norm().layer.get());
  if (convolution == nullptr || norm == nullptr || convolution->nonlinearity_ != Nonlinearity::none ||
      norm->channels_ != convolution->out_channels_ || !pixels::suits(convolution->window_, norm->channels_)) {
    return std::nullopt;
  }
  using Sizes = pixels::Rooms<size_t>;
  const auto room = [&](const char* name, size_t Sizes::*which) {
    return &builder.scratch(name, [which, shape = geometry_of(pair)](size_t batch, const Stream& stream) {
      return pixels::rooms_for(shape, batch, stream).*which;
    });
  };
  pair.rooms = {room("packed_weights", &Sizes::packed_weights), room("factors", &Sizes::factors),
                room("corrections", &Sizes::corrections), room("channel_shares", &Sizes::channel_shares),
                room("weight_shares", &Sizes::weight_shares)};
  return Block{{pair}, std::nullopt, &norm->nonlinearity_, false};
}

std::optional<ConvolutionRun::Block> ConvolutionRun::block_of(const Residual& residual) {
  const std::optional<Branches> branches = residual.passes_->branches();
  if (!branches) return std::nullopt;
  ConvolutionRun* const main = branches->main->only_run();
  ConvolutionRun* const shortcut = branches->shortcut->only_run();
  // The sum is taken where its terms are normalized, so no function may come between.
  const auto can_be_added = [](const ConvolutionRun* run) {
    return run != nullptr && std::ranges::none_of(run->blocks_, &Block::is_residual) &&
           *run->blocks_.back().function == Nonlinearity::none;
  };
  const bool has_simple_shortcut = can_be_added(shortcut) && shortcut->blocks_.size() == 1;
  if (!can_be_added(main) || !(branches->shortcut->empty() || has_simple_shortcut)) return std::nullopt;
  // After a Flatten the two terms may have only their size in common.
  const auto result_of = [](const ConvolutionRun& run) {
    const auto [window, filters] = geometry_of(run.blocks_.back().main[0]);
    return std::tuple(filters, window.out_height, window.out_width);
  };
  const ops::Window first = geometry_of(main->blocks_.front().main[0]).window;
  const auto other = has_simple_shortcut ? result_of(*shortcut) : std::tuple(first.channels, first.height, first.width);
  if (result_of(*main) != other) return std::nullopt;

  Block block{{}, std::nullopt, branches->function, true};
  for (const Block& inner : std::exchange(main->blocks_, {})) block.main.push_back(inner.main[0]);
  if (has_simple_shortcut) block.shortcut = std::exchange(shortcut->blocks_, {})[0].main[0];
  return block;
}

ConvolutionRun::ConvolutionRun(ModelBuilder& builder) : network_(builder.network()) {
  const auto of_input = [this](size_t batch, const Stream& stream) {
    return suits(batch, stream) ? geometry_of(blocks_[0].main[0]).inputs(batch) / 2 : 0;
  };
  input_ = &builder.scratch("run_input", of_input);
  input_gradient_ = &builder.scratch("run_input.gradient", of_input);
}

bool ConvolutionRun::is_usable() const {
  return input_->size() != 0 && !network_.is_probed() && !gpucheck::detail::is_observed(network_.stream());
}

pixels::Geometry ConvolutionRun::geometry_of(const Pair& pair) {
  const auto& convolution = static_cast<const Conv2d&>(*pair.convolution().layer);
  return {convolution.window_, static_cast<int>(convolution.out_channels_)};
}

Nonlinearity ConvolutionRun::function_of(const Pair& pair) {
  return static_cast<const BatchNorm&>(*pair.norm().layer).nonlinearity_;
}

bool ConvolutionRun::suits(size_t batch, const Stream& stream) const {
  const auto gets_room = [&](const Pair& pair) {
    return pixels::rooms_for(geometry_of(pair), batch, stream).factors != 0;
  };
  return !blocks_.empty() && std::ranges::all_of(blocks_, [&](const Block& block) {
    return std::ranges::all_of(block.main, gets_room) && (!block.shortcut || gets_room(*block.shortcut));
  });
}

pixels::Unit ConvolutionRun::unit_of(const Pair& pair, const Pass& pass, View<ops::Bf16> input) {
  const auto& convolution = static_cast<const Conv2d&>(*pair.convolution().layer);
  const auto& norm = static_cast<const BatchNorm&>(*pair.norm().layer);
  const pixels::Geometry shape = geometry_of(pair);
  const pixels::Rooms<Tensor*>& rooms = pair.rooms;
  const size_t count = shape.outputs(pass.batch);
  const View<ops::Bf16> values = pixels::as_bf16(pair.convolution().output->view<float>());
  return {.shape = shape,
          .batch = pass.batch,
          .measures = pass.training && shape.pixels(pass.batch) > 1,
          .weight = convolution.weight_,
          .bias = convolution.bias_,
          .gain = norm.weight_,
          .shift = norm.bias_,
          .running = {norm.running_mean_->view<float>(), norm.running_variance_->view<float>(),
                      norm.batches_->view<int64_t>(), norm.momentum_, norm.epsilon_},
          .input = input,
          .products = values.first(count),
          .output = values.subview(count, count),
          .output_gradient = pixels::as_bf16(pair.convolution().output_gradient->view<float>()).first(count),
          .rooms = {rooms.packed_weights->view<float>(), rooms.factors->view<float>(), rooms.corrections->view<float>(),
                    rooms.channel_shares->view<float>(), rooms.weight_shares->view<float>()}};
}

std::vector<pixels::Unit> ConvolutionRun::units(const Pass& pass) const {
  std::vector<pixels::Unit> all;
  View<ops::Bf16> values =
      pixels::as_bf16(input_->view<float>()).first(geometry_of(blocks_[0].main[0]).inputs(pass.batch));
  for (const Block& block : blocks_) {
    const View<ops::Bf16> input = values;
    if (block.shortcut) all.push_back(unit_of(*block.shortcut, pass, input));
    for (const Pair& pair : block.main) values = all.emplace_back(unit_of(pair, pass, values)).output;
  }
  return all;
}

void ConvolutionRun::forward(const ForwardPass& pass) const {
  const std::vector<pixels::Unit> all = units(pass);
  {
    const Activity activity(network_, blocks_[0].main[0].convolution().name, " forward");
    pixels::pack_weights(all, pass.stream);
    pixels::from_planes(all[0].input, pass.input, all[0].shape.window.channels, pass);
  }
  std::span<const pixels::Unit> rest = all;
  for (const Block& block : blocks_) {
    forward(block, rest.first(block.pairs()), pass.stream);
    rest = rest.subspan(block.pairs());
  }
  const Activity activity(network_, blocks_.back().main.back().norm().name, " forward");
  pixels::to_planes(pass.output, all.back().output, all.back().shape.filters, pass);
}

void ConvolutionRun::forward(const Block& block, std::span<const pixels::Unit> units, const Stream& stream) const {
  const auto convolve = [&](const Pair& pair, const pixels::Unit& unit) {
    const Activity activity(network_, pair.convolution().name, " forward");
    pixels::convolve(unit, stream);
  };
  if (block.shortcut) convolve(*block.shortcut, units[0]);
  const std::span<const pixels::Unit> main = units.last(block.main.size());
  for (size_t index = 0; index < main.size(); ++index) {
    const Pair& pair = block.main[index];
    convolve(pair, main[index]);
    const Activity activity(network_, pair.norm().name, " forward");
    if (!block.is_residual || index + 1 < main.size()) {
      pixels::normalize(main[index], function_of(pair), stream);
    } else if (block.shortcut) {
      pixels::normalize_and_add(main[index], units[0], *block.function, stream);
    } else {
      pixels::normalize_and_add(main[index], main[0].input, *block.function, stream);
    }
  }
}

void ConvolutionRun::backward(const BackwardPass& pass) const {
  const std::vector<pixels::Unit> all = units(pass);
  {
    const Activity activity(network_, blocks_.back().main.back().norm().name, " backward");
    pixels::from_planes(all.back().output_gradient, pass.output_gradient, all.back().shape.filters, pass);
  }
  const View<ops::Bf16> input_gradient =
      pixels::as_bf16(input_gradient_->view<float>()).first(pass.input_gradient.empty() ? 0 : all[0].input.size());
  std::span<const pixels::Unit> rest = all;
  for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
    const std::span<const pixels::Unit> own = rest.last(block->pairs());
    rest = rest.first(rest.size() - own.size());
    backward(*block, own, rest.empty() ? input_gradient : rest.back().output_gradient, pass.stream);
  }
  const Activity activity(network_, blocks_[0].main[0].convolution().name, " backward");
  pixels::weight_gradients(all, pass.stream);
  if (!input_gradient.empty()) {
    pixels::to_planes(pass.input_gradient, input_gradient, all[0].shape.window.channels, pass);
  }
}

void ConvolutionRun::backward(const Block& block, std::span<const pixels::Unit> units, View<ops::Bf16> input_gradient,
                              const Stream& stream) const {
  const auto go_back = [&](const Pair& pair, const pixels::Unit& unit, Nonlinearity function, View<ops::Bf16> to,
                           View<const ops::Bf16> term) {
    {
      const Activity activity(network_, pair.norm().name, " backward");
      pixels::normalize_backward(unit, function, stream);
    }
    const Activity activity(network_, pair.convolution().name, " backward");
    if (!to.empty()) pixels::convolve_backward(to, term, unit, stream);
  };
  const std::span<const pixels::Unit> main = units.last(block.main.size());
  const View<ops::Bf16> of_sum = main.back().output_gradient;
  for (size_t index = main.size(); index-- > 0;) {
    const Pair& pair = block.main[index];
    const bool meets_skip = index == 0 && block.is_residual && !block.shortcut;
    go_back(pair, main[index], index + 1 == main.size() ? *block.function : function_of(pair),
            index == 0 ? input_gradient : main[index - 1].output_gradient, meets_skip ? of_sum : View<ops::Bf16>());
  }
  if (!block.shortcut) return;
  pixels::Unit shortcut = units[0];
  shortcut.output_gradient = of_sum;
  go_back(*block.shortcut, shortcut, Nonlinearity::none, input_gradient, input_gradient);
}

}  // namespace gpucheck::nn::detail
