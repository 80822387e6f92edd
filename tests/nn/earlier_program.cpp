// Written as for release 7c37096. It takes names that later releases use, and implements or visits whatever it can.
#include <gpucheck/nn.hpp>

using namespace gpucheck;
using namespace gpucheck::nn;

struct AdamW {};
struct BatchNorm {};
struct BinaryCrossEntropy {};
struct Embedding {};
struct GELU {};
struct LayerNorm {};
struct LSTM {};
struct TableWithGaps {};
enum class Precision { single };
[[maybe_unused]] static void take(AdamW, BatchNorm, BinaryCrossEntropy, Embedding, GELU, LayerNorm, LSTM, Precision,
                                  TableWithGaps) {}

class Prefixed final : public LayerBuilder {
 public:
  explicit Prefixed(LayerBuilder& outer) : outer_(outer) {}

  Parameter& parameter(const std::string& name, Shape shape, float bound) override {
    return outer_.parameter("inner." + name, shape, bound);
  }
  Parameter& unwritten_parameter(const std::string& name, Shape shape) override {
    return outer_.unwritten_parameter("inner." + name, shape);
  }
  Tensor& workspace(const std::string& name, Shape row, ElementType type) override {
    return outer_.workspace("inner." + name, row, type);
  }
  const Stream& stream() const override { return outer_.stream(); }

 private:
  LayerBuilder& outer_;
};

class Residual final : public Layer {
 public:
  std::string kind() const override { return "residual"; }
  Shape build(const Shape& input, LayerBuilder& builder) override {
    Prefixed prefixed(builder);
    return dense_.build(input, prefixed);
  }
  void forward(const ForwardPass& pass) override {
    dense_.forward({{pass.stream, pass.batch, pass.training, pass.seed, pass.step}, pass.input, pass.output});
  }
  void backward(const BackwardPass& pass) override { dense_.backward(pass); }

 private:
  Dense dense_{1, 1};
};

struct RateOf {
  double operator()(const Sgd& rule) const { return rule.learning_rate; }
  double operator()(const Adam& rule) const {
    const auto& [rate, beta1, beta2, epsilon] = rule;
    return rate;
  }
};

int main() {
  Sequential model({1}, Stream(Device::cpu()));
  model.add(Residual());
  const Optimizer optimizer = Adam{0.1, 0.9, 0.999, 1e-8};
  const Dataset data(Tensor::on_host<float>({2, 1}, {1, -1}), Tensor::on_host<float>({2}, {3, -3}));
  auto [batch, shuffles, records] = TrainOptions{2, true, true};
  Trainer trainer(model, MeanSquaredError(), optimizer, data.to(model.stream()), {batch, shuffles, records});
  for (int step = 0; step < 200; ++step) trainer.step();
  const float slope = model.parameter("residual1.inner.weight").value.values<float>()[0];
  return slope > 2.99F && slope < 3.01F && std::visit(RateOf(), optimizer) == 0.1 ? 0 : 1;
}
