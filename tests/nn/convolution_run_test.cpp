// Convolutions with BatchNorm in bf16, which a GPU runs as a whole. The CPU device in fp32 is their reference.
#include "core/network.hpp"
#include "ops/gpu.hpp"
#include "results.hpp"

namespace {

double norm_of(const Floats& values) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  return std::sqrt(squares);
}

double distance_between(Floats left, const Floats& right) {
  REQUIRE(left.size() == right.size());
  for (size_t i = 0; i < left.size(); ++i) left[i] -= right[i];
  return norm_of(left);
}

// A BatchNorm cancels an earlier bias, whose gradient is then mostly rounding. The weight's, before it, gives the
// scale.
bool is_cancelled(const std::string& name) {
  return name.ends_with(".bias") && name.find("batchnorm") == std::string::npos;
}

// With the running statistics after a training pass, which the outputs then go by.
Results results_after_a_step(Sequential& model, size_t batch) {
  Trainer(model, MeanSquaredError(), Sgd{1e-30}, random_batch(model, batch), {.batch = batch}).step();
  Results results = results_of(model, batch);
  for (const nn::detail::LayerState& state : model.network().layer_states()) {
    results.names.push_back(state.name);
    if (state.value.type() == ElementType::float32) {
      results.values.push_back(state.value.values<float>());
    } else {
      results.values.push_back({static_cast<float>(state.value.values<int64_t>()[0])});
    }
  }
  return results;
}

void check_against_floats(const Shape& input, size_t batch, double tolerance,
                          const std::function<void(Sequential&)>& build) {
  const auto results = [&](Device device, Precision precision) {
    Sequential model(input, Stream(device));
    build(model);
    disturb_weights(model);
    model.set_precision(precision);
    return results_after_a_step(model, batch);
  };
  const Results found = results(test_device(), Precision::bf16);
  const Results reference = results(Device::cpu(1), Precision::fp32);
  for (size_t i = 0; i < found.values.size(); ++i) {
    INFO(found.names[i]);
    double scale = norm_of(reference.values[i]);
    if (is_cancelled(found.names[i])) scale = std::max(scale, norm_of(reference.values[i - 1]));
    CHECK(distance_between(found.values[i], reference.values[i]) <= tolerance * scale);
  }
}

// Its gradients show that of the next layer's input.
Sequential& begin_with_dense(Sequential& model) {
  const size_t width = model.input_shape().back();
  return model.add(Dense(width, width)).add(Tanh());
}

template <class Function>
Residual basic_block(size_t in, size_t out, size_t stride) {
  Residual block(Conv2d(in, out, 3, stride, 1), BatchNorm(out), Function(), Conv2d(out, out, 3, 1, 1), BatchNorm(out));
  if (in == out && stride == 1) return block;
  return std::move(block).shortcut(Conv2d(in, out, 1, stride), BatchNorm(out));
}

template <class Function>
void build_small_resnet(Sequential& model) {
  begin_with_dense(model).add(Conv2d(3, 16, 3, 1, 1)).add(BatchNorm(16)).add(Function());
  model.add(basic_block<Function>(16, 16, 1)).add(Function()).add(basic_block<Function>(16, 40, 2)).add(Function());
}

const Shape kSmallImage{3, 7, 6};

template <class Function>
Sequential small_resnet() {
  Sequential model(kSmallImage, Stream(test_device()));
  build_small_resnet<Function>(model);
  disturb_weights(model);
  model.set_precision(Precision::bf16);
  return model;
}

}  // namespace

TEST_CASE("A convolution and its BatchNorm in bf16 agree with the CPU device", "[runs]") {
  struct Case {
    size_t in, out, size, stride, padding, side, batch;
  };
  const Case each = GENERATE(values<Case>({{1, 32, 3, 1, 1, 13, 5},
                                           {32, 32, 3, 1, 1, 6, 67},
                                           {35, 72, 3, 2, 1, 9, 5},
                                           {64, 128, 3, 1, 1, 3, 67},
                                           {70, 24, 1, 2, 0, 8, 1},
                                           {3, 8, 7, 3, 8, 20, 1},
                                           {16, 40, 2, 4, 0, 3, 67},
                                           {48, 520, 4, 2, 0, 7, 5}}));
  CAPTURE(each.in, each.out, each.size, each.stride, each.padding);
  check_against_floats({each.in, each.side, each.side + 1}, each.batch, 2e-2, [&](Sequential& model) {
    begin_with_dense(model).add(Conv2d(each.in, each.out, each.size, each.stride, each.padding));
    model.add(BatchNorm(each.out, 1e-3F, 0.7F)).add(Tanh());
  });
}

TEST_CASE("Residual nets in bf16 agree with the CPU device", "[runs]") {
  const size_t batch = GENERATE(1U, 5U, 67U);
  CAPTURE(batch);
  check_against_floats(kSmallImage, batch, 4e-2, build_small_resnet<Tanh>);
  // A rounding error decides some of the ReLUs.
  check_against_floats(kSmallImage, batch, 0.2, build_small_resnet<ReLU>);
}

TEST_CASE("Blocks of other forms in bf16 agree with the CPU device", "[runs]") {
  const auto convolution = [] { return Conv2d(8, 8, 3, 1, 1); };
  const auto check = [](const auto& build) { check_against_floats({8, 5, 4}, 5, 4e-2, build); };
  SECTION("first in the model, and with no function") {
    check([&](Sequential& model) { model.add(basic_block<Sigmoid>(8, 16, 1)).add(basic_block<Tanh>(16, 16, 1)); });
  }
  SECTION("whose terms match only when flattened") {
    check([&](Sequential& model) {
      model.add(Residual(Conv2d(8, 80, 3, 2), BatchNorm(80), Flatten()).shortcut(Flatten()));
    });
  }
  SECTION("of one convolution") {
    check([&](Sequential& model) { begin_with_dense(model).add(Residual(convolution(), BatchNorm(8))).add(Tanh()); });
  }
  SECTION("with a function before the sum") {
    check([&](Sequential& model) { begin_with_dense(model).add(Residual(convolution(), BatchNorm(8), Tanh())); });
  }
  SECTION("nested, and with a bare shortcut") {
    check([&](Sequential& model) {
      begin_with_dense(model).add(Residual(basic_block<Tanh>(8, 8, 1), convolution(), BatchNorm(8)));
      model.add(Residual(convolution(), BatchNorm(8)).shortcut(convolution()));
    });
  }
  SECTION("parted by other layers") {
    check([&](Sequential& model) {
      model.add(convolution()).add(BatchNorm(8)).add(GELU()).add(convolution()).add(Tanh()).add(BatchNorm(8));
      model.add(convolution()).add(BatchNorm(8)).add(Flatten()).add(Dense(160, 3));
    });
  }
  SECTION("with more convolutions than one launch takes") {
    check([&](Sequential& model) {
      for (int block = 0; block < 7; ++block) model.add(basic_block<Tanh>(8, 8, 1));
    });
  }
}

TEST_CASE("A single pixel in bf16 goes by the running statistics", "[runs]") {
  check_against_floats({4, 3, 3}, 1, 2e-2, [](Sequential& model) {
    begin_with_dense(model).add(Conv2d(4, 8, 3)).add(BatchNorm(8)).add(Tanh());
  });
}

// One weight's step would drown in the rounding, so all of a parameter's move, along the signs of their gradient.
TEST_CASE("A residual net in bf16 has the right gradients", "[runs]") {
  Sequential model = small_resnet<Tanh>();
  const Dataset data = random_batch(model, 5);
  for (Parameter* parameter : model.parameters()) {
    if (is_cancelled(parameter->name)) continue;
    compute_gradients(model, MeanSquaredError(), data);
    const Floats gradient = parameter->gradient.values<float>();
    const Floats weights = parameter->value.values<float>();
    const auto loss_at = [&](float step) {
      Floats moved = weights;
      for (size_t i = 0; i < moved.size(); ++i) moved[i] += std::copysign(1.0F, gradient[i]) * step;
      upload(parameter->value.view<float>(), moved, model.stream());
      return compute_gradients(model, MeanSquaredError(), data).loss;
    };
    const float step = parameter->value.shape().size() == 1 ? 0.1F : 0.003F;
    const double slope = (loss_at(step) - loss_at(-step)) / (2 * step);
    upload(parameter->value.view<float>(), weights, model.stream());
    double expected = 0;
    for (const float each : gradient) expected += std::abs(each);
    INFO(parameter->name);
    CHECK(slope == Approx(expected).epsilon(0.1));
  }
}

TEST_CASE("A residual net in bf16 predicts for a batch what it does for single samples", "[runs]") {
  Sequential model = small_resnet<ReLU>();
  const Dataset data = random_batch(model, 7);
  Floats singly;
  for (size_t sample = 0; sample < data.size(); ++sample) {
    const Floats output = model.predict(some_rows(data.inputs(), sample, 1).to(model.stream())).values<float>();
    singly.insert(singly.end(), output.begin(), output.end());
  }
  CHECK(largest_difference(model.predict(data.inputs()).values<float>(), singly) < 1e-5);
}

TEST_CASE("A residual net in bf16 learns, and to the same bits whether its steps are replayed or not", "[runs]") {
  const auto trained = [](bool graph) {
    Sequential model = small_resnet<ReLU>();
    Trainer trainer(model, MeanSquaredError(), Adam{0.01}, random_batch(model, 21), {.batch = 8, .graph = graph});
    const double first = trainer.epoch().loss;
    trainer.epoch();
    CHECK(trainer.epoch().loss < 0.8 * first);
    return weights_of(model);
  };
  CHECK(trained(true) == trained(false));
}

TEST_CASE("A residual net in bf16 runs layer by layer while NaN is watched for", "[runs]") {
  Sequential model = small_resnet<ReLU>();
  const Dataset data = random_batch(model, 5);
  const auto runs_as_a_whole = [&] {  // Only then does a cancelled bias get no rounding errors.
    compute_gradients(model, MeanSquaredError(), data);
    return norm_of(model.parameter("residual2.shortcut.conv1.bias").gradient.values<float>()) == 0;
  };
  CHECK(runs_as_a_whole() == (ops::gpu_of(model.stream()).architecture >= 80));
  model.stop_at_nan(true);
  CHECK_FALSE(runs_as_a_whole());
  fill(model.parameter("residual1.conv2.weight").value.view<float>().first(1), 3e38F, model.stream());
  CHECK_THAT(error_of(runs_as_a_whole), says("in residual1.conv2 forward"));
}
