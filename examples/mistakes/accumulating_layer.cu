// A layer of our own adds into its gradient, as it would in PyTorch. Nothing cleared that memory.
// expect: uninit-read
// says: shift1.offset.gradient
#include <gpucheck/nn/layers.hpp>
#include <gpucheck/nn/trainer.hpp>
#include <gpucheck/runtime.hpp>

#include "mistake.hpp"

using namespace gpucheck;

// Adds a learnt offset to each feature.
class Shift : public nn::Layer {
 public:
  explicit Shift(bool clears_gradient) : clears_gradient_(clears_gradient) {}

  std::string kind() const override { return "shift"; }

  nn::Shape build(const nn::Shape& input, nn::LayerBuilder& builder) override {
    offset_ = &builder.parameter("offset", input, 0.1F);
    return input;
  }

  void forward(const nn::ForwardPass& pass) override {
    const size_t width = offset_->value.size();
    const auto shift = [width] GPUCHECK_KERNEL(size_t i, float* y, const float* x, const float* offset) {
      y[i] = x[i] + offset[i % width];
    };
    launch("shift", pass.stream, pass.output.size(), shift, writes(pass.output), reads(pass.input),
           reads(offset_->value.view<float>()));
  }

  void backward(const nn::BackwardPass& pass) override {
    const View<float> sums = offset_->gradient.view<float>();
    if (clears_gradient_) fill(sums, 0.0F, pass.stream);

    const size_t width = sums.size();
    const size_t batch = pass.batch;
    const auto add_rows = [width, batch] GPUCHECK_KERNEL(size_t j, float* sum, const float* dy) {
      for (size_t row = 0; row < batch; ++row) sum[j] += dy[row * width + j];
    };
    launch("add_rows", pass.stream, width, add_rows, updates(sums), reads(pass.output_gradient));  // <- here
    if (!pass.input_gradient.empty()) copy(pass.input_gradient, pass.output_gradient, pass.stream);
  }

 private:
  bool clears_gradient_;
  nn::Parameter* offset_ = nullptr;
};

void train(bool fixed) {
  nn::Sequential model({2}, Stream());
  model.add(nn::Dense(2, 8)).add(nn::Tanh());
  model.add(Shift(/*clears_gradient=*/fixed));
  model.add(nn::Dense(8, 2));

  const nn::Dataset data(nn::Tensor::on_host<float>({4, 2}, {0, 0, 0, 1, 1, 0, 1, 1}),
                         nn::Tensor::on_host<int32_t>({4}, {0, 1, 1, 0}));
  nn::Trainer trainer(model, nn::SoftmaxCrossEntropy(), nn::Adam{0.05}, data.to(model.stream()));
  std::printf("loss in the first epoch: %.4f\n", trainer.epoch().loss);
}

int main(int argc, char** argv) { return run_mistake(argc, argv, train); }
