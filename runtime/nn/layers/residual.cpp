// Two chains of layers from one input, whose outputs are added. An empty chain passes its input on.
#include <fmt/core.h>

#include "layers/transformer_block.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn {
namespace detail {

class ResidualPasses final : public Passes {
 public:
  using Layers = std::vector<std::unique_ptr<Layer>>;

  ResidualPasses(const Shape& input, Layers layers, Layers shortcut, ModelBuilder& builder)
      : main_(builder.network(), input, builder.prefix()),
        shortcut_(builder.network(), input, builder.prefix() + "shortcut.") {
    for (auto& layer : layers) main_.add(std::move(layer), builder.where());
    for (auto& layer : shortcut) shortcut_.add(std::move(layer), builder.where());
    if (main_.empty())
      throw Error("it has no layer that computes anything. Give it some, as in Residual(Dense(8, 8)).");
    if (main_.output_shape() != shortcut_.output_shape()) {
      throw Error(
          fmt::format("its layers give {}, which cannot be added to the {} of its {}. Give it a shortcut() "
                      "that makes the same shape.",
                      to_string(main_.output_shape()), to_string(shortcut_.output_shape()),
                      shortcut.empty() ? "input" : "shortcut"));
    }
    if (!shortcut_.empty()) side_gradient_ = &builder.workspace("shortcut.gradient", input, ElementType::float32);
    builder.settings = main_.description().substr(1) + (shortcut.empty() ? "" : " +" + shortcut_.description());
  }

  const Chain& main() const { return main_; }
  std::optional<Branches> branches() override { return Branches{&main_, &shortcut_, &nonlinearity_}; }

  bool fuse(Nonlinearity next) override {
    if (nonlinearity_ != Nonlinearity::none) return false;
    nonlinearity_ = next;
    return true;
  }

  void forward(const ForwardPass& pass) override {
    const View<const float> change = main_.forward(pass, pass.input);
    ops::add(pass.output, change, shortcut_.forward(reseeded(pass), pass.input), nonlinearity_, pass.stream);
  }

  void backward(const BackwardPass& pass) override {
    // Each chain gets its own, because a layer may overwrite the gradient that it is given.
    const View<float> twin = main_.output_gradient(pass.batch);
    ops::split_gradient(twin, pass.output_gradient, pass.output, nonlinearity_, pass.stream);
    main_.backward(pass, pass.input, twin, pass.input_gradient);
    View<float> side = pass.output_gradient;
    if (!shortcut_.empty()) {
      side = side_gradient_->view<float>().first(pass.input_gradient.size());
      shortcut_.backward(reseeded(pass), pass.input, pass.output_gradient, side);
    }
    if (!pass.input_gradient.empty())
      ops::add(pass.input_gradient, pass.input_gradient, side, Nonlinearity::none, pass.stream);
  }

 private:
  static Pass reseeded(const Pass& pass) { return {pass.stream, pass.batch, pass.training, ~pass.seed, pass.step}; }

  Chain main_, shortcut_;
  Nonlinearity nonlinearity_ = Nonlinearity::none;
  Tensor* side_gradient_ = nullptr;
};

}  // namespace detail

Shape Residual::build(const Shape& input, LayerBuilder& builder) {
  auto& model = detail::ModelBuilder::of(builder);
  const size_t first_workspace = model.network().workspace_count();
  const bool has_shortcut = !shortcut_.empty();
  const auto passes = std::make_shared<detail::ResidualPasses>(input, std::move(layers_), std::move(shortcut_), model);
  passes_ = has_shortcut ? nullptr : detail::fuse_transformer_block(input, passes->main(), first_workspace, model);
  if (!passes_) passes_ = passes;
  return passes->main().output_shape();
}

}  // namespace gpucheck::nn
