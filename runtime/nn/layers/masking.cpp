#include "core/builder.hpp"
#include "layers/requirements.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn {

Shape Masking::build(const Shape& input, LayerBuilder& builder) {
  detail::require_sequence(input);
  features_ = input[1];
  lengths_ = &detail::ModelBuilder::of(builder).provide_lengths(input[0]);
  return input;
}

void Masking::forward(const ForwardPass& pass) {
  const View<int32_t> lengths = lengths_->rows<int32_t>(0, pass.batch);
  ops::measure_lengths(lengths, pass.input, features_, padding_, pass.stream);
  ops::zero_padding(pass.output, pass.input, lengths, features_, pass.stream);
}

void Masking::backward(const BackwardPass& pass) {
  ops::zero_padding(pass.input_gradient, pass.output_gradient, lengths_->rows<int32_t>(0, pass.batch), features_,
                    pass.stream);
}

}  // namespace gpucheck::nn
