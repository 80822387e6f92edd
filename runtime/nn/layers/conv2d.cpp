// Convolution as one batched matrix product over the unfolded input.
#include <fmt/core.h>

#include <cmath>

#include "gpucheck/blas.hpp"
#include "layers/window.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn {

Shape Conv2d::build(const Shape& input, LayerBuilder& builder) {
  window_ = detail::fit_window(input, size_, stride_, padding_);
  if (input[0] != in_channels_) {
    throw Error(fmt::format("a sample {} has {} channels, but the layer expects {}. Build it as Conv2d({}, {}, {}).",
                            to_string(input), input[0], in_channels_, input[0], out_channels_, size_));
  }
  Shape output = detail::output_of(window_, out_channels_);
  patch_ = in_channels_ * size_ * size_;
  positions_ = output[1] * output[2];

  const float bound = 1 / std::sqrt(static_cast<float>(patch_));
  weight_ = &builder.parameter("weight", {out_channels_, in_channels_, size_, size_}, bound);
  bias_ = &builder.parameter("bias", {out_channels_}, bound);
  patches_ = &builder.workspace("patches", {patch_, positions_}, ElementType::float32);
  weight_shares_ = &builder.workspace("weight_shares", {out_channels_, patch_}, ElementType::float32);
  bias_shares_ = &builder.workspace("bias_shares", {out_channels_}, ElementType::float32);
  return output;
}

void Conv2d::forward(const ForwardPass& pass) {
  const View<float> patches = patches_->rows<float>(0, pass.batch);
  ops::unfold(patches, pass.input, window_, pass.stream);
  gemm(matrices(pass.output, pass.batch, out_channels_, positions_),
       matrix(weight_->value.view<float>(), out_channels_, patch_), matrices(patches, pass.batch, patch_, positions_),
       pass.stream);
  ops::add_bias_to_planes(pass.output, bias_->value.view<float>(), positions_, nonlinearity_, pass.stream);
}

void Conv2d::backward(const BackwardPass& pass) {
  const auto patches = matrices(patches_->rows<float>(0, pass.batch), pass.batch, patch_, positions_);
  const auto gradient = matrices(pass.output_gradient, pass.batch, out_channels_, positions_);
  const View<float> weight_shares = weight_shares_->rows<float>(0, pass.batch);
  const View<float> bias_shares = bias_shares_->rows<float>(0, pass.batch);

  ops::add_bias_to_planes_backward(bias_shares, pass.output_gradient, pass.output, nonlinearity_, pass.stream);
  // A product for each sample fills the GPU; one product over them all would have too few outputs.
  gemm(matrices(weight_shares, pass.batch, out_channels_, patch_), gradient, patches.transposed(), pass.stream);
  ops::sum_shares(weight_->gradient.view<float>(), weight_shares, bias_->gradient.view<float>(), bias_shares,
                  pass.stream);
  if (pass.input_gradient.empty()) return;
  // The patches are no longer needed, so their memory takes their gradient.
  gemm(patches, matrix(weight_->value.view<float>(), out_channels_, patch_).transposed(), gradient, pass.stream);
  ops::fold(pass.input_gradient, patches.elements, window_, pass.stream);
}

}  // namespace gpucheck::nn
