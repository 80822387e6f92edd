// Whole steps against what PyTorch made of them; pytorch_steps.py has the same models.
#include "fixtures.hpp"
#include "io/safetensors.hpp"

namespace {

// The weights go in and come out as checkpoints, so names, layouts and types must be PyTorch's too.
void check_against_pytorch(const std::string& name, Sequential& model, std::unique_ptr<const Loss> loss,
                           Optimizer optimizer, TrainOptions options = {}) {
  INFO(name);
  auto expected = nn::detail::read_safetensors(PYTORCH_STEPS).tensors;
  const auto state_dict = [&](const std::string& prefix) {
    std::map<std::string, const Tensor*> found;
    for (const auto& [key, tensor] : expected) {
      if (key.starts_with(prefix)) found[key.substr(prefix.size())] = &tensor;
    }
    return found;
  };
  const ScratchFolder folder;
  nn::detail::write_safetensors(folder.path("model"), state_dict(name + ".before."), {});
  load_checkpoint(model, folder.path("model"));

  const Dataset data =
      Dataset(std::move(expected.at(name + ".inputs")), std::move(expected.at(name + ".targets"))).to(model.stream());
  options.batch = 4;
  options.shuffle = false;
  Trainer trainer(model, std::move(loss), optimizer, data, options);
  for (const float pytorch_loss : expected.at(name + ".losses").values<float>()) {
    trainer.step();
    CHECK(trainer.take_metrics().loss == Approx(pytorch_loss).epsilon(1e-5));
  }
  CHECK(largest_difference(model.predict(data.inputs()).values<float>(),
                           expected.at(name + ".predictions").values<float>()) < 1e-4);

  save_checkpoint(model, folder.path("model"));
  const auto saved = nn::detail::read_safetensors(folder.path("model")).tensors;
  for (const auto& [key, after] : state_dict(name + ".after.")) {
    INFO(key);
    if (after->type() == ElementType::int64) {
      CHECK(saved.at(key).values<int64_t>() == after->values<int64_t>());
    } else {
      CHECK(largest_difference(saved.at(key).values<float>(), after->values<float>()) < 1e-5);
    }
  }
}

}  // namespace

TEST_CASE("Ten steps of feed-forward nets match PyTorch's") {
  const Stream stream(test_device());
  Sequential images({2, 7, 8}, stream);
  images.add(Conv2d(2, 3, 3, 1, 1)).add(ReLU()).add(MaxPool2d(2)).add(Conv2d(3, 4, 3, 2, 1)).add(Tanh());
  images.add(Flatten()).add(Dense(16, 5));
  check_against_pytorch("images", images, std::make_unique<SoftmaxCrossEntropy>(), Adam{0.01});

  Sequential amounts({6}, stream);
  amounts.add(Dense(6, 7)).add(Sigmoid()).add(Dense(7, 3)).add(Softmax());
  check_against_pytorch("amounts", amounts, std::make_unique<MeanSquaredError>(), Sgd{0.5, 0.9});

  Sequential lists({5, 3}, stream);
  lists.add(Dense(3, 6)).add(ReLU()).add(Dense(6, 1));
  check_against_pytorch("lists", lists, std::make_unique<ListNet>(), Sgd{0.2});
}

TEST_CASE("Ten steps of recurrent nets, on sequences of different lengths, match PyTorch's") {
  const Stream stream(test_device());
  Sequential words({5}, stream);
  words.add(Embedding(7, 4)).add(LSTM(4, 3, {.layers = 2, .bidirectional = true})).add(Dense(6, 7));
  check_against_pytorch("words", words, std::make_unique<SequenceCrossEntropy>(),
                        AdamW{.learning_rate = 0.02, .weight_decay = 0.1}, {.warmup_steps = 3, .cosine_steps = 12});

  Sequential signals({5, 3}, stream);
  signals.add(Masking(-9)).add(RNN(3, 4, {.layers = 2}));
  signals.add(GRU(4, 3, {.layers = 2, .bidirectional = true, .final_state = true})).add(Dense(6, 2));
  check_against_pytorch("signals", signals, std::make_unique<BinaryCrossEntropy>(), Sgd{0.5, 0.9},
                        {.clip_norm = 0.25, .warmup_steps = 3, .cosine_steps = 12});
}

TEST_CASE("Ten steps of a residual net match PyTorch's, running statistics included") {
  Sequential model({1, 6, 6}, Stream(test_device()));
  model.add(Conv2d(1, 2, 3, 1, 1)).add(BatchNorm(2)).add(ReLU());
  model.add(Residual(Conv2d(2, 2, 3, 1, 1), BatchNorm(2, 1e-3F, 0.3F)));
  model.add(Residual(Conv2d(2, 3, 3, 2, 1)).shortcut(Conv2d(2, 3, 1, 2), BatchNorm(3)));
  model.add(AvgPool2d(2, 1)).add(Flatten()).add(Dense(12, 3));
  check_against_pytorch("resnet", model, std::make_unique<SoftmaxCrossEntropy>(), Sgd{0.05, 0.9});
}

TEST_CASE("Ten steps of a GPT match PyTorch's") {
  Sequential model({5}, Stream(test_device()));
  model.add(Embedding(7, 6)).add(PositionEmbedding()).add(Residual(LayerNorm(6), CausalSelfAttention(6, 2)));
  model.add(Residual(LayerNorm(6), Dense(6, 8), GELU(), Dense(8, 6))).add(Dense(6, 7));
  check_against_pytorch("gpt", model, std::make_unique<SequenceCrossEntropy>(),
                        AdamW{.learning_rate = 0.01, .epsilon = 1e-3}, {.clip_norm = 0.5});
}
