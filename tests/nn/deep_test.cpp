// What is particular to ids, padding, saved state and blocks.
#include <cstring>

#include "finite_differences.hpp"

namespace {

// On cpu:1 and for batches above 1, one step of this GRU comes out wrong.
class FaultyGru : public Layer {
 public:
  explicit FaultyGru(int faulty_step) : faulty_step_(faulty_step) {}

  std::string kind() const override { return gru_.kind(); }
  Shape build(const Shape& input, LayerBuilder& builder) override { return gru_.build(input, builder); }
  void forward(const ForwardPass& pass) override {
    Saboteur saboteur(pass.stream, pass.stream.device() == Device::cpu(1) && pass.batch > 1 ? faulty_step_ : -1);
    gru_.forward(pass);
  }
  void backward(const BackwardPass& pass) override { gru_.backward(pass); }

 private:
  struct Saboteur : LaunchObserver {
    Saboteur(const Stream& stream, int step) : LaunchObserver(stream), steps_left(step) {}
    void before(const char* /*name*/, std::span<const Operand> /*operands*/) override {}
    void after(const char* name, std::span<const Operand> operands) override {
      if (std::strcmp(name, "cell") != 0 || steps_left-- != 0) return;
      auto* const state = static_cast<float*>(const_cast<void*>(operands[0].address));
      fill(View<float>(operands[0].device, state, 1), 0.9F, stream());
    }
    int steps_left;
  };

  GRU gru_{3, 2, {.layers = 2, .bidirectional = true}};
  int faulty_step_;
};

Sequential normalized_net(uint64_t seed) {
  Sequential model({4}, Stream(test_device()), seed);
  model.add(Residual(Dense(4, 4), BatchNorm(4), Dropout(0.2F))).add(Dense(4, 3));
  return model;
}

}  // namespace

TEST_CASE("Parity names the layer, direction and step of a difference inside a GRU") {
  const auto first_difference = [](size_t batch) {
    Sequential model({4, 3}, Stream(test_device()));
    model.add(Residual(FaultyGru(13), Dense(4, 3)));  // Each of its four sweeps takes four steps.
    const Dataset data(random_floats({batch, 4, 3}), random_floats({batch, 4, 3}, 2));
    const auto found = check_parity(model, MeanSquaredError(), data, Device::cpu(1));
    return found ? found->layer + ": " + found->quantity : "none";
  };
  CHECK(first_difference(1) == "none");
  CHECK(first_difference(5) == "residual1.gru1: state of l1_reverse at step 2");
}

TEST_CASE("Padding does not change what a sequence gives") {
  const auto predict = [](const std::vector<int32_t>& ids) {
    Sequential model({ids.size()}, Stream(test_device()));
    model.add(Embedding(5, 4)).add(CausalSelfAttention(4, 2));
    model.add(LSTM(4, 3, {.layers = 2, .bidirectional = true, .final_state = true}));
    return model.predict(Tensor::on_host({1, ids.size()}, ids).to(model.stream())).values<float>();
  };
  CHECK(largest_difference(predict({3, -1, 4}), predict({3, -1, 4, -1, -1})) < 1e-6);
  CHECK(largest_difference(predict({3, -1, 4}), predict({3, -1, 0})) > 1e-3);
  CHECK(predict({-1, -1}) == Floats(6, 0));
}

TEST_CASE("An Embedding starts out standard normal, and sums the gradients of an id that repeats") {
  Sequential wide({1}, Stream(test_device()));
  double sum = 0;
  double squares = 0;
  for (const float weight : weights_of(wide.add(Embedding(100, 100)))) {
    sum += weight;
    squares += weight * weight;
  }
  CHECK(std::abs(sum / 10000) < 0.05);
  CHECK(squares / 10000 == Approx(1).epsilon(0.05));

  Sequential model({2, 3}, wide.stream());
  const Dataset data(Tensor::on_host<int32_t>({1, 2, 3}, {1, 1, -1, 0, 1, 0}), random_floats({1, 2, 3, 2}));
  check_gradients(model.add(Embedding(3, 2)), MeanSquaredError(), data.to(model.stream()));
}

TEST_CASE("Running statistics are moved and saved, and only a training step changes them") {
  Sequential model = normalized_net(1);
  // The last batch has a single sample.
  const Dataset data = Dataset(random_floats({9, 4}), cycling_labels(9, 3)).to(model.stream());
  const auto outputs = [&](Sequential& of) { return of.predict(data.inputs().to(of.stream())).values<float>(); };
  const Floats fresh = outputs(model);
  Trainer(model, SoftmaxCrossEntropy(), Sgd{0}, data, {.batch = 4}).epoch();
  const Floats trained = outputs(model);
  CHECK(largest_difference(trained, fresh) > 1e-3);

  evaluate(model, SoftmaxCrossEntropy(), data);
  compute_gradients(model, SoftmaxCrossEntropy(), data);
  CHECK(!check_parity(model, SoftmaxCrossEntropy(), data, Device::cpu(1)));
  CHECK(outputs(model) == trained);

  const ScratchFolder folder;
  save_checkpoint(model, folder.path("model"));
  Sequential loaded = normalized_net(2);
  load_checkpoint(loaded, folder.path("model"));
  CHECK(outputs(loaded) == trained);
  loaded.to(Device::cpu(1));
  CHECK(largest_difference(outputs(loaded), trained) < 1e-5);
}

TEST_CASE("Normalization keeps its digits far from zero") {
  const Stream stream(test_device());
  const Dataset data = Dataset(Tensor::on_host<float>({1, 1, 4}, {9999, 10001, 9999, 10001}),
                               Tensor::on_host<float>({1, 1, 4}, {-1, 1, -1, 1}))
                           .to(stream);
  Sequential by_row({1, 4}, stream);
  CHECK(compute_gradients(by_row.add(LayerNorm(4)), MeanSquaredError(), data).loss < 1e-8);
  Sequential by_channel({1, 4}, stream);
  CHECK(compute_gradients(by_channel.add(BatchNorm(1)), MeanSquaredError(), data).loss < 1e-8);
}

TEST_CASE("The two branches of a block drop different values") {
  Sequential model({1000}, Stream(test_device()));
  model.add(Residual(Dropout(0.5F)).shortcut(Dropout(0.5F)));
  const Dataset data(Tensor::on_host({1, 1000}, Floats(1000, 1)), Tensor::on_host({1, 1000}, Floats(1000, 2)));
  // With one mask for both, every output would be 0 or 4, and the loss 4.
  CHECK(compute_gradients(model, MeanSquaredError(), data.to(model.stream())).loss == Approx(2).epsilon(0.15));
}

TEST_CASE("A checkpoint must agree on heads and on the inside of blocks") {
  const ScratchFolder folder;
  const auto attentive = [](size_t heads) {
    Sequential model({2, 4}, Stream(test_device()));
    model.add(Residual(CausalSelfAttention(4, heads)));
    return model;
  };
  save_checkpoint(attentive(2), folder.path("model"));
  Sequential other = attentive(4);
  CHECK_THAT(error_of([&] { load_checkpoint(other, folder.path("model")); }),
             says("It holds \"[2, 4] residual1(attention1(2 heads) [2, 4]) [2, 4]\""));
}

TEST_CASE("stop_at_nan names a layer inside a block, and lets NaN mark padding") {
  Sequential model({2, 1}, Stream(test_device()));
  model.add(Masking(NAN)).add(Residual(GRU(1, 1)));
  model.stop_at_nan(true);
  const Tensor input = Tensor::on_host<float>({1, 2, 1}, {1, NAN}).to(model.stream());
  CHECK(model.predict(input).values<float>()[1] == 0);
  fill(model.parameter("residual1.gru1.bias_hh_l0").value.view<float>(), NAN, model.stream());
  CHECK_THAT(error_of([&] { model.predict(input); }),
             says("`cell` in residual1.gru1 forward was given NaN in residual1.gru1.bias_hh_l0"));
}

TEST_CASE("A deep layer that does not fit is refused, and leaves nothing behind") {
  Sequential model({3, 4}, Stream(test_device()));
  const auto refusal = [&](auto layer) { return error_of([&] { model.add(std::move(layer)); }); };
  CHECK_THAT(refusal(LSTM(5, 2)), says("lstm1: a sample [3, 4] has 4 features, but the layer expects 5"));
  CHECK_THAT(refusal(LSTM(4, 2, {.layers = 0})), says("at least one hidden unit and one layer"));
  CHECK_THAT(refusal(CausalSelfAttention(4, 3)), says("3 heads cannot share a width of 4"));
  CHECK_THAT(refusal(BatchNorm(4)), says("Build it as BatchNorm(3)"));
  CHECK_THAT(refusal(BatchNorm(3, 1e-5F, 2)), says("the momentum is 2"));
  CHECK_THAT(refusal(LayerNorm(4, 0)), says("epsilon is 0"));
  CHECK_THAT(refusal(Embedding(0, 4)), says("embedding1.weight would be empty"));
  CHECK_THAT(refusal(Residual()), says("it has no layer"));
  CHECK_THAT(refusal(Residual(Embedding(5, 4))), says("residual1: embedding1: it takes the model's input"));
  CHECK_THAT(refusal(Residual(Masking(0), BatchNorm(3), Dense(4, 2))),
             says("give [3, 2], which cannot be added to the [3, 4] of its input"));

  model.add(Residual(BatchNorm(3), RNN(4, 4)));
  CHECK(model.parameters().size() == 6);
  CHECK(model.predict(random_floats({2, 3, 4}).to(model.stream())).shape() == Shape{2, 3, 4});
  CHECK_THAT(refusal(Embedding(5, 4)), says("it must be the first layer"));
  model.add(Flatten());
  CHECK_THAT(refusal(LSTM(12, 2)), says("a sample is [12], but this layer takes [steps, features]"));
}

TEST_CASE("Bad ids and targets are refused, and the sample is named") {
  Sequential model({2}, Stream(test_device()));
  model.add(Embedding(5, 3));
  const auto ids = [](const std::vector<int32_t>& values) { return Tensor::on_host({2, 2}, values); };
  const auto refusal = [&](const Loss& loss, Tensor inputs, Tensor targets) {
    const Dataset data = Dataset(std::move(inputs), std::move(targets), "toys").to(model.stream());
    return error_of([&] { evaluate(model, loss, data); });
  };
  const SequenceCrossEntropy loss;
  CHECK_THAT(refusal(loss, ids({0, 4, -1, 5}), ids({0, 0, 0, 0})), says("sample 1 (from 0) of toys has the id 5"));
  CHECK_THAT(refusal(loss, random_floats({2, 2}), ids({0, 0, 0, 0})), says("takes int32 ids, but toys holds float32"));
  CHECK_THAT(refusal(loss, ids({0, 0, 0, 0}), ids({2, -1, 3, 0})), says("sample 1 (from 0) of toys has the label 3"));
  CHECK_THAT(refusal(loss, ids({0, 0, 0, 0}), cycling_labels(2, 3)), says("needs int32 [2, 2]"));
  CHECK_THAT(refusal(BinaryCrossEntropy(), ids({0, 0, 0, 0}), Tensor::on_host({2, 2, 3}, Floats(12, -1))),
             says("sample 0 (from 0) of toys has the target -1"));
  CHECK_THAT(error_of([&] { model.predict(ids({9, 0, 0, 0}).to(model.stream())); }), says("the input has the id 9"));
}

TEST_CASE("Sequence metrics are means over the labelled positions, however they are batched") {
  Sequential model({2, 2}, Stream(test_device()));
  model.add(ReLU()).add(PositionEmbedding());
  fill(model.parameter("position1.weight").value.view<float>(), 0.0F, model.stream());
  const Dataset data = Dataset(Tensor::on_host<float>({3, 2, 2}, {0, 2000, 1, 1, 9, 0, 9, 0, 2000, 0, 9, 0}),
                               Tensor::on_host<int32_t>({3, 2}, {0, 0, -1, -1, 0, -100}))
                           .to(model.stream());
  for (const size_t batch : {1U, 2U, 3U}) {
    const Metrics seen = Trainer(model, SequenceCrossEntropy(), Sgd{0}, data, {.batch = batch}).epoch();
    CHECK(seen.loss == Approx((2000 + std::log(2)) / 3));
    CHECK(seen.accuracy.value_or(0) == Approx(2.0 / 3));
  }
}

TEST_CASE("Huge scores give a finite binary cross-entropy") {
  Sequential model({3}, Stream(test_device()));
  model.add(Dropout(0));
  const Dataset data(Tensor::on_host<float>({1, 3}, {3000, -3000, -3000}), Tensor::on_host<float>({1, 3}, {1, 1, 0}));
  const Metrics metrics = evaluate(model, BinaryCrossEntropy(), data.to(model.stream()));
  CHECK(metrics.loss == Approx(1000));
  CHECK(metrics.accuracy.value_or(0) == Approx(2.0 / 3));
}
