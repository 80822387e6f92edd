// The shapes that a GPU gives to its tiled kernels, and the blocks that run as a whole, against their references.
#include "results.hpp"

namespace {

void check_within(double tolerance, const Results& found, const Results& reference) {
  REQUIRE(found.values.size() == reference.values.size());
  for (size_t i = 0; i < found.values.size(); ++i) {
    INFO(found.names[i]);
    const double largest = largest_difference(reference.values[i], Floats(reference.values[i].size()));
    CHECK(largest_difference(found.values[i], reference.values[i]) < tolerance * largest);
  }
}

void check_every_precision(Sequential& model, size_t batch) {
  disturb_weights(model);
  model.to(Device::cpu(1));
  const Results reference = results_of(model, batch);
  model.to(test_device());
  for (const auto& [precision, tolerance] :
       {std::pair{Precision::fp32, 2e-5}, {Precision::tf32, 6e-3}, {Precision::bf16, 5e-2}}) {
    CAPTURE(precision);
    model.set_precision(precision);
    check_within(tolerance, results_of(model, batch), reference);
  }
}

}  // namespace

TEST_CASE("Convolutions of many channels agree with the CPU device in every precision") {
  const auto [in, out, size, stride, padding, side, batch] =
      GENERATE(table<size_t, size_t, size_t, size_t, size_t, size_t, size_t>({{1, 20, 5, 1, 0, 28, 5},
                                                                              {20, 50, 5, 1, 0, 12, 5},
                                                                              {32, 32, 3, 1, 1, 13, 5},
                                                                              {35, 70, 3, 2, 1, 9, 5},
                                                                              {70, 33, 1, 2, 0, 8, 1},
                                                                              {64, 128, 3, 1, 1, 3, 67},
                                                                              {3, 8, 7, 3, 8, 40, 1},
                                                                              {256, 264, 3, 2, 1, 5, 5},
                                                                              {2, 3, 13, 5, 0, 20, 5}}));
  CAPTURE(in, out, size, stride, padding);
  Sequential model({in, side, side + 1}, Stream(test_device()));
  model.add(LayerNorm(side + 1)).add(Conv2d(in, out, size, stride, padding)).add(Tanh());
  check_every_precision(model, batch);
}

TEST_CASE("Dense layers of every size agree with the CPU device in every precision") {
  const auto [in, out, batch] =
      GENERATE(table<size_t, size_t, size_t>({{784, 32, 67}, {50, 130, 67}, {48, 10, 1}, {12, 20, 4100}}));
  CAPTURE(in, out);
  Sequential model({in}, Stream(test_device()));
  check_every_precision(model.add(LayerNorm(in)).add(Dense(in, out)).add(Tanh()), batch);
}

TEST_CASE("Attention and transformer blocks agree with the CPU device in every precision") {
  const auto [steps, width, heads, batch] = GENERATE(
      table<size_t, size_t, size_t, size_t>({{150, 128, 2, 2}, {64, 48, 2, 5}, {3, 16, 2, 67}, {9, 72, 1, 5}}));
  CAPTURE(steps, width, heads);
  Sequential model({steps, width}, Stream(test_device()));
  model.add(CausalSelfAttention(width, heads));
  model.add(Residual(LayerNorm(width), CausalSelfAttention(width, heads), Dropout(0.1F)));
  model.add(Residual(LayerNorm(width), Dense(width, 2 * width), GELU(), Dense(2 * width, width)));
  check_every_precision(model, batch);
}

TEST_CASE("A GELU block with more rows than a GPU takes at once agrees with the CPU device in every precision") {
  Sequential model({test_device().is_cuda() ? 900U : 9U, 256}, Stream(test_device()));
  check_every_precision(model.add(Residual(LayerNorm(256), Dense(256, 1024), GELU(), Dense(1024, 256))), 5);
}

TEMPLATE_TEST_CASE("Wide recurrent layers agree with the CPU device", "", RNN, GRU, LSTM) {
  const auto [hidden, batch] = GENERATE(table<size_t, size_t>({{256, 5}, {72, 67}, {4, 1}}));
  CAPTURE(hidden, batch);
  Sequential model({4}, Stream(test_device()));
  model.add(Embedding(9, 8)).add(TestType(8, hidden, {.bidirectional = true}));
  const Dataset data(ragged_ids(batch, 4, 9), random_floats({batch, 4, 2 * hidden}));
  const std::optional<Mismatch> mismatch = check_parity(model, MeanSquaredError(), data, Device::cpu(1), 1e-5);
  CHECK((mismatch ? mismatch->layer + " " + mismatch->quantity : "") == "");
}

TEST_CASE("A transformer block that runs as a whole gives what its layers give one by one") {
  const auto results = [](auto... rest) {
    Sequential model({19, 8}, Stream(test_device()));
    model.add(Residual(LayerNorm(8), CausalSelfAttention(8, 2), Dropout(0.3F), rest...));
    model.add(Residual(LayerNorm(8), Dense(8, 24), GELU(), Dense(24, 8), Dropout(0.3F), rest...));
    disturb_weights(model);
    return results_of(model, 5);
  };
  check_within(2e-5, results(), results(Dropout(0)));
}

TEST_CASE("BatchNorm counts every slice of a large batch") {
  const size_t side = GENERATE(1U, 7U, 20U);
  const size_t batch = side == 1 ? 3100 : 67;
  Floats values;
  for (size_t sample = 0; sample < batch; ++sample)
    values.insert(values.end(), 2 * side * side, static_cast<float>(sample));
  Sequential model({2, side, side}, Stream(test_device()));
  const Shape shape{batch, 2, side, side};
  const Dataset data(Tensor::on_host(shape, values), Tensor::on_host(shape, Floats(values.size())));
  CHECK(compute_gradients(model.add(BatchNorm(2)), MeanSquaredError(), data.to(model.stream())).loss == Approx(1));
  CHECK(model.parameter("batchnorm1.weight").gradient.values<float>()[1] == Approx(1).epsilon(1e-4));
}
