// Schedules, clipping, precision, streaming and progress.
#include <fcntl.h>
#include <gpucheck/gpucheck.h>
#include <unistd.h>

#include "fixtures.hpp"
#include "train/progress_line.hpp"

namespace {

Sequential sequence_net() {
  Sequential model({4}, Stream(test_device()), 3);
  model.add(Embedding(5, 4)).add(Residual(LayerNorm(4), CausalSelfAttention(4, 2), Dropout(0.1F)));
  model.add(BatchNorm(4)).add(LSTM(4, 5));
  return model;
}

Dataset ragged_sequences() { return {ragged_ids(11, 4, 5), ragged_ids(11, 4, 5, 2)}; }

constexpr TrainOptions kPaced{.batch = 4, .clip_norm = 0.05, .warmup_steps = 3, .cosine_steps = 11};

void take_steps(Sequential& model, int steps, TrainOptions options) {
  const Dataset data = options.stream_from_host ? ragged_sequences() : ragged_sequences().to(model.stream());
  Trainer trainer(model, SequenceCrossEntropy(), AdamW{0.01}, data, options);
  for (int step = 0; step < steps; ++step) trainer.step();
}

// What a progress line writes to `out` while 3 seconds seem to pass.
void show_progress(std::FILE* out) {
  const nn::detail::ProgressLine::Clock::time_point start;
  nn::detail::ProgressLine line("epoch 1", out, start);
  for (const int ms : {500, 1000, 1100, 3000})
    line.show(static_cast<size_t>(ms), 3000, start + std::chrono::milliseconds(ms));
}

}  // namespace

TEST_CASE("Replayed, streamed and resumed steps follow the schedule exactly as direct ones do") {
  Sequential direct = sequence_net();
  TrainOptions options = kPaced;
  options.graph = false;
  take_steps(direct, 11, options);

  options = kPaced;
  options.stream_from_host = GENERATE(false, true);
  const ScratchFolder folder;
  Sequential begun = sequence_net();
  take_steps(begun, 4, options);
  save_checkpoint(begun, folder.path("model"));
  Sequential resumed = sequence_net();
  load_checkpoint(resumed, folder.path("model"));
  take_steps(resumed, 7, options);
  CHECK(weights_of(resumed) == weights_of(direct));
  CHECK(weights_of(resumed) != weights_of(begun));

  take_steps(resumed, 3, options);  // The rate has reached 0.
  CHECK(weights_of(resumed) == weights_of(direct));
}

TEST_CASE("Clipping goes by the norm of all parameters together, and leaves a small gradient alone") {
  const auto distance_moved = [](double clip_norm) {
    Sequential model({40}, Stream(test_device()));
    for (int layer = 0; layer < 9; ++layer) model.add(Dense(40, 40));
    const Dataset data = Dataset(random_floats({3, 40}), random_floats({3, 40}, 2)).to(model.stream());
    const Floats before = weights_of(model);
    Trainer(model, MeanSquaredError(), Sgd{100}, data, {.clip_norm = clip_norm}).step();
    const Floats after = weights_of(model);
    double squares = 0;
    for (size_t i = 0; i < after.size(); ++i) squares += std::pow(after[i] - before[i], 2);
    return std::sqrt(squares);
  };
  CHECK(distance_moved(0.01) == Approx(1).epsilon(1e-4));
  CHECK(distance_moved(1000) == distance_moved(0));
}

TEST_CASE("A streamed trainer follows its model to another device") {
  Sequential stayed = sequence_net();
  Sequential moved = sequence_net();
  Metrics seen[2];
  for (Sequential* model : {&stayed, &moved}) {
    Trainer trainer(*model, SequenceCrossEntropy(), Sgd{0.1}, ragged_sequences(),
                    {.batch = 4, .stream_from_host = true});
    trainer.step();
    if (model == &moved) model->to(Device::cpu(1));
    seen[model == &moved ? 1 : 0] = trainer.epoch();
  }
  CHECK(seen[1].samples == 11);
  CHECK(seen[1].loss == Approx(seen[0].loss).epsilon(1e-4));
}

TEST_CASE("A streamed step makes one upload, and allocates and downloads nothing", "[.engine]") {
  Sequential model = sequence_net();
  TrainOptions options = kPaced;
  options.stream_from_host = GENERATE(false, true);
  Trainer trainer(model, SequenceCrossEntropy(), AdamW(),
                  options.stream_from_host ? ragged_sequences() : ragged_sequences().to(model.stream()), options);
  trainer.epoch();
  const auto others = [] { return gpucheck_counter("allocations") + gpucheck_counter("downloads"); };
  const uint64_t others_before = others();
  const uint64_t uploads = gpucheck_counter("uploads");
  for (int step = 0; step < 9; ++step) trainer.step();
  CHECK(others() == others_before);
  CHECK(gpucheck_counter("uploads") - uploads == (options.stream_from_host ? 9 : 0));
}

TEST_CASE("Bad options are refused") {
  Sequential model = sequence_net();
  const auto refusal = [&](const Dataset& data, TrainOptions options, Optimizer optimizer = Adam()) {
    return error_of([&] { Trainer(model, SequenceCrossEntropy(), optimizer, data, options); });
  };
  const Dataset data = ragged_sequences().to(model.stream());
  CHECK_THAT(refusal(data, {.clip_norm = -1}), says("clip_norm is -1"));
  CHECK_THAT(refusal(data, {.warmup_steps = 5, .cosine_steps = 5}), says("must be above warmup_steps, 5"));
  CHECK_THAT(refusal(data, {}, AdamW{.weight_decay = -1}), says("weight decay is -1"));
  CHECK_THAT(refusal(data, {.stream_from_host = true}), says("Leave it on the host"));
  CHECK_THAT(refusal({ragged_ids(11, 4, 6), ragged_ids(11, 4, 5)}, {.stream_from_host = true}), says("has the id 5"));
}

TEST_CASE("A lower precision stays within its rounding, and holds only for that model while it is set") {
  using Precision = Sequential::Precision;
  Sequential model({64}, Stream(test_device()));
  model.add(Dense(64, 64));
  const Dataset data = Dataset(random_floats({64, 64}), random_floats({64, 64}, 2)).to(model.stream());
  const auto outputs = [&](Precision precision) {
    model.set_precision(precision);
    return model.predict(data.inputs()).values<float>();
  };
  const Floats exact = outputs(Precision::fp32);
  const double tf32_error = largest_difference(outputs(Precision::tf32), exact);
  const double bf16_error = largest_difference(outputs(Precision::bf16), exact);
  CHECK(tf32_error < 2e-3);
  CHECK(bf16_error < 16e-3);
  if (!model.device().is_cuda())
    CHECK((tf32_error > 1e-5 && bf16_error > 4 * tf32_error));  // cuBLAS may be more exact.

  const auto own = upload<float>({1.0001F}, model.stream());
  auto product = Buffer<float>::uninitialized(1, model.stream());
  gemm(matrix(product, 1, 1), matrix(own, 1, 1), matrix(own, 1, 1), model.stream());
  CHECK(download(product, model.stream())[0] == Approx(1.0002F));

  Trainer trainer(model, MeanSquaredError(), Sgd{0}, data, {.shuffle = false});
  for (int epoch = 0; epoch < 3; ++epoch) trainer.epoch();
  CHECK(outputs(Precision::fp32) == exact);
  CHECK(trainer.epoch().loss == evaluate(model, MeanSquaredError(), data).loss);
}

TEST_CASE("Progress shows on a terminal, after a second, and is wiped", "[files]") {
  const ScratchFolder folder;
  setenv("TERM", "xterm", 1);
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0));
  for (const std::string& path : {std::string(ptsname(terminal)), folder.path("log")}) {
    std::FILE* const out = fdopen(open(path.c_str(), O_WRONLY | O_CREAT | O_NOCTTY, 0600), "w");
    REQUIRE(out != nullptr);
    show_progress(out);
    std::fclose(out);
  }
  std::string shown;
  for (char letter = 0; read(terminal, &letter, 1) == 1;) shown += letter;
  close(terminal);
  CHECK(shown == "\repoch 1: 1000 of 3000 samples\x1b[K\repoch 1: 3000 of 3000 samples\x1b[K\r\x1b[K");
  CHECK(folder.read("log").empty());
}
