#include "layers/window.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn {

Shape MaxPool2d::build(const Shape& input, LayerBuilder& builder) {
  window_ = detail::fit_window(input, size_, stride_, 0);
  Shape output = detail::output_of(window_, input[0]);
  winners_ = &builder.workspace("winners", output, ElementType::int32);
  return output;
}

void MaxPool2d::forward(const ForwardPass& pass) {
  ops::max_pool(pass.output, winners_->rows<int32_t>(0, pass.batch), pass.input, window_, pass.stream);
}

void MaxPool2d::backward(const BackwardPass& pass) {
  ops::max_pool_backward(pass.input_gradient, pass.output_gradient, winners_->rows<int32_t>(0, pass.batch), window_,
                         pass.stream);
}

}  // namespace gpucheck::nn
