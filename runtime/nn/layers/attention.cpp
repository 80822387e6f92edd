// Attention as batched products, with a matrix for each head of each sample.
#include <fmt/core.h>

#include <array>
#include <cmath>

#include "core/builder.hpp"
#include "gpucheck/blas.hpp"
#include "layers/passes.hpp"
#include "layers/requirements.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn {
namespace detail {

class AttentionPasses final : public Passes {
 public:
  AttentionPasses(size_t steps, size_t width, size_t heads, ModelBuilder& builder)
      : network_(builder.network()),
        steps_(steps),
        width_(width),
        heads_(heads),
        head_width_(width / heads),
        scale_(1 / std::sqrt(static_cast<float>(head_width_))) {
    const auto inputs = static_cast<float>(width);
    in_weight_ = &builder.parameter("in_proj_weight", {kParts * width, width}, std::sqrt(1.5F / inputs));  // Xavier's
    in_bias_ = &constant_parameter(builder, "in_proj_bias", {kParts * width}, 0);
    out_weight_ = &builder.parameter("out_proj.weight", {width, width}, 1 / std::sqrt(inputs));
    out_bias_ = &constant_parameter(builder, "out_proj.bias", {width}, 0);
    const auto like_input = [&](const char* name) {
      return &builder.workspace(name, {steps, width}, ElementType::float32);
    };
    parts_ = {like_input("queries"), like_input("keys"), like_input("values")};
    merged_ = like_input("merged");
    split_ = like_input("split");
    weights_ = &builder.workspace("weights", {heads, steps, steps}, ElementType::float32);
    score_gradient_ = &builder.workspace("scores.gradient", {heads, steps, steps}, ElementType::float32);
  }

  void forward(const ForwardPass& pass) override {
    const Matrix<float> merged = by_step(merged_->rows<float>(0, pass.batch));
    for (size_t part = 0; part < kParts; ++part) {
      gemm(merged, by_step(pass.input), square(in_weight_->value, part).transposed(), pass.stream);
      ops::add_bias_to_rows(merged.elements, row(in_bias_->value, part), Nonlinearity::none, pass.stream);
      split(by_head(parts_[part], pass), merged, pass);
    }
    const Matrix<float> weights = by_pair(weights_, pass);
    gemm(weights, by_head(parts_[kQueries], pass), by_head(parts_[kKeys], pass).transposed(), pass.stream, scale_);
    ops::causal_softmax(weights.elements, steps_, pass.stream);
    if (network_.is_probed()) network_.show("attention weights", weights.elements);
    gemm(by_head(split_, pass), weights, by_head(parts_[kValues], pass), pass.stream);
    merge(merged, by_head(split_, pass), pass);
    gemm(by_step(pass.output), merged, square(out_weight_->value).transposed(), pass.stream);
    ops::add_bias_to_rows(pass.output, out_bias_->value.view<float>(), Nonlinearity::none, pass.stream);
  }

  void backward(const BackwardPass& pass) override {
    const Matrix<float> gradient = by_step(pass.output_gradient);
    const Matrix<float> merged = by_step(merged_->rows<float>(0, pass.batch));
    ops::sum_rows(out_bias_->gradient.view<float>(), pass.output_gradient, pass.stream);
    gemm(square(out_weight_->gradient), gradient.transposed(), merged, pass.stream);
    gemm(merged, gradient, square(out_weight_->value), pass.stream);
    const Matrix<float> mixed = by_head(split_, pass);
    split(mixed, merged, pass);

    const Matrix<float> weights = by_pair(weights_, pass);
    const Matrix<float> scores = by_pair(score_gradient_, pass);
    gemm(scores, mixed, by_head(parts_[kValues], pass).transposed(), pass.stream);
    ops::causal_softmax_backward(scores.elements, weights.elements, steps_, pass.stream);

    // The values are no longer needed, so their memory takes each part's gradient in turn.
    const Matrix<float> of_part = by_head(parts_[kValues], pass);
    const auto project_back = [&](Part part) {
      merge(merged, of_part, pass);
      ops::sum_rows(row(in_bias_->gradient, part), merged.elements, pass.stream);
      gemm(square(in_weight_->gradient, part), merged.transposed(), by_step(pass.input), pass.stream);
      if (pass.input_gradient.empty()) return;
      gemm(by_step(pass.input_gradient), merged, square(in_weight_->value, part), pass.stream, 1,
           part == kQueries ? 0 : 1);
    };
    gemm(of_part, scores, by_head(parts_[kKeys], pass), pass.stream, scale_);
    project_back(kQueries);
    gemm(of_part, scores.transposed(), by_head(parts_[kQueries], pass), pass.stream, scale_);
    project_back(kKeys);
    gemm(of_part, weights.transposed(), mixed, pass.stream);
    project_back(kValues);
  }

 private:
  enum Part : size_t { kQueries, kKeys, kValues, kParts };

  template <class T>
  Matrix<T> by_step(View<T> values) const {
    return matrix(values, values.size() / width_, width_);
  }
  Matrix<float> by_head(Tensor* workspace, const Pass& pass) const {
    return matrices(workspace->rows<float>(0, pass.batch), pass.batch * heads_, steps_, head_width_);
  }
  Matrix<float> by_pair(Tensor* workspace, const Pass& pass) const {
    return matrices(workspace->rows<float>(0, pass.batch), pass.batch * heads_, steps_, steps_);
  }
  View<float> row(Tensor& bias, size_t part) const { return bias.rows<float>(part * width_, width_); }
  Matrix<float> square(Tensor& weight, size_t part = 0) const {
    return by_step(weight.rows<float>(part * width_, width_));
  }
  void split(Matrix<float> to, Matrix<float> from, const Pass& pass) const {
    ops::swap_axes(to.elements, from.elements, steps_, heads_, head_width_, pass.stream);
  }
  void merge(Matrix<float> to, Matrix<float> from, const Pass& pass) const {
    ops::swap_axes(to.elements, from.elements, heads_, steps_, head_width_, pass.stream);
  }

  Network& network_;
  size_t steps_, width_, heads_, head_width_;
  float scale_;
  Parameter *in_weight_, *in_bias_, *out_weight_, *out_bias_;
  std::array<Tensor*, kParts> parts_;
  Tensor *merged_, *split_;  // scratch, as [steps, heads, head width] and [heads, steps, head width]
  Tensor *weights_, *score_gradient_;
};

}  // namespace detail

Shape CausalSelfAttention::build(const Shape& input, LayerBuilder& builder) {
  detail::require_sequence(input);
  detail::require_features(input, width_);
  if (heads_ == 0 || width_ % heads_ != 0) {
    throw Error(fmt::format("{} heads cannot share a width of {} evenly. Choose a divisor of it.", heads_, width_));
  }
  auto& model = detail::ModelBuilder::of(builder);
  model.settings = fmt::format("{} heads", heads_);
  passes_ = std::make_shared<detail::AttentionPasses>(input[0], width_, heads_, model);
  return input;
}

}  // namespace gpucheck::nn
