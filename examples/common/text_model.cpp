#include "common/text_model.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <map>
#include <random>

#include "common/command_line.hpp"

using namespace gpucheck;

namespace {

using Ids = std::vector<int32_t>;
constexpr int32_t kPadding = -1;

struct TextSettings {
  TextModelSize size;
  std::string file;
  std::string device = "auto";
  std::string precision = "fp32";
  size_t epochs = 10;
  size_t context = 64;
  size_t batch = 32;
  size_t seed = 1;
  size_t sample = 300;
  double learning_rate = 0.003;
  double temperature = 0.8;
  bool stream = false;
};

struct Text {
  std::vector<std::string> characters;  // by id
  Ids ids;
};

Text read_text(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw Error(path + ": " + std::strerror(errno));
  Text text;
  std::map<std::string, int32_t> known;
  for (int byte = std::getc(file.get()); byte != EOF;) {
    std::string character;
    do {  // UTF-8's continuation bytes stay with the byte before them, so that a sample never splits a character.
      character += static_cast<char>(byte);
      byte = std::getc(file.get());
    } while (byte != EOF && (byte & 0xC0) == 0x80);
    const auto [entry, is_new] = known.try_emplace(character, static_cast<int32_t>(known.size()));
    if (is_new) text.characters.push_back(character);
    text.ids.push_back(entry->second);
  }
  if (std::ferror(file.get()) != 0) throw Error(path + ": " + std::strerror(errno));
  return text;
}

// Windows that lie end to end. Each position's label is the character after it, and the last window is padded.
nn::Dataset windows_of(std::span<const int32_t> ids, size_t context, const std::string& name) {
  const nn::Shape shape{(ids.size() - 2) / context + 1, context};
  const auto padded = [&](std::span<const int32_t> part) {
    Ids all(nn::element_count(shape), kPadding);
    std::ranges::copy(part, all.begin());
    return nn::Tensor::on_host(shape, all);
  };
  return {padded(ids.first(ids.size() - 1)), padded(ids.subspan(1)), name};
}

nn::Sequential::Precision precision_named(const std::string& name) {
  if (name == "fp32") return nn::Sequential::Precision::fp32;
  if (name == "tf32") return nn::Sequential::Precision::tf32;
  if (name == "bf16") return nn::Sequential::Precision::bf16;
  throw Error("--precision is " + name + ", but it must be fp32, tf32 or bf16.");
}

int32_t draw_character(std::span<const float> scores, double temperature, std::mt19937_64& bits) {
  const auto best = std::ranges::max_element(scores);
  if (temperature == 0) return static_cast<int32_t>(best - scores.begin());
  std::vector<double> odds;
  for (const float score : scores) odds.push_back(std::exp((score - *best) / temperature));
  return std::discrete_distribution<int32_t>(odds.begin(), odds.end())(bits);
}

// It goes on from the start of the file. The model keeps no state between calls, so each sees the whole window again.
void write_sample(nn::Sequential& model, const Text& text, const TextSettings& settings) {
  constexpr size_t kPrompt = 8;
  const size_t characters = text.characters.size();
  std::mt19937_64 bits(settings.seed);
  Ids written(text.ids.begin(), text.ids.begin() + kPrompt);
  for (const int32_t id : written) std::fputs(text.characters[id].c_str(), stdout);
  nn::Tensor input = nn::Tensor::uninitialized({1, settings.context}, nn::ElementType::int32, model.stream());
  for (size_t count = 0; count < settings.sample; ++count) {
    const size_t seen = std::min(written.size(), settings.context);
    Ids window(settings.context, kPadding);
    std::ranges::copy(std::span(written).last(seen), window.begin());
    upload(input.view<int32_t>(), window, model.stream());
    const nn::Tensor scores = model.predict(input);
    const auto last = download(scores.view<float>().subview((seen - 1) * characters, characters), model.stream());
    written.push_back(draw_character(last, settings.temperature, bits));
    std::fputs(text.characters[written.back()].c_str(), stdout);
    std::fflush(stdout);
  }
  std::puts("");
}

void learn(TextSettings settings, BuildTextModel build) {
  constexpr size_t kFewestCharacters = 20;  // so that the last tenth has something to predict
  if (settings.context == 0 || settings.batch == 0) throw Error("--context and --batch must be at least 1.");
  if (!(settings.temperature >= 0)) throw Error("--temperature must be at least 0.");
  const Text text = read_text(settings.file);
  if (text.ids.size() < kFewestCharacters) {
    throw Error(settings.file + " has " + std::to_string(text.ids.size()) + " characters, but it needs at least " +
                std::to_string(kFewestCharacters) + ".");
  }
  settings.size.characters = text.characters.size();

  const Stream stream(Device::named(settings.device));
  std::printf("device: %s\n", stream.device().description().c_str());
  std::fflush(stdout);
  nn::Sequential model({settings.context}, stream, settings.seed);
  model.set_precision(precision_named(settings.precision));
  build(model, settings.size);

  const size_t held_out = text.ids.size() / 10;
  const nn::Dataset training =
      windows_of(std::span(text.ids).first(text.ids.size() - held_out), settings.context, settings.file);
  const nn::Dataset test = windows_of(std::span(text.ids).last(held_out), settings.context, settings.file).to(stream);
  const size_t steps = settings.epochs * ((training.size() - 1) / settings.batch + 1);
  const nn::SequenceCrossEntropy loss;
  nn::Trainer trainer(model, loss, nn::AdamW{settings.learning_rate}, settings.stream ? training : training.to(stream),
                      {.batch = settings.batch,
                       .clip_norm = 1,
                       .warmup_steps = steps / 20,
                       .cosine_steps = steps,
                       .stream_from_host = settings.stream});
  for (size_t epoch = 1; epoch <= settings.epochs; ++epoch) {
    const double seen = trainer.epoch().loss;
    std::printf("epoch %2zu/%zu  loss %.4f  held-out loss %.4f\n", epoch, settings.epochs, seen,
                nn::evaluate(model, loss, test).loss);
    std::fflush(stdout);
    if (!std::isfinite(seen)) throw Error("training diverged. Lower --learning-rate.");
  }
  write_sample(model, text, settings);
}

}  // namespace

int learn_text(int argc, char** argv, TextModelSize default_size, BuildTextModel build) {
  TextSettings settings{.size = default_size};
  return run_example(argc, argv, "Learns to predict the characters of a text file, and then writes some.",
                     {{"FILE", &settings.file, "The text; its last tenth is held out"},
                      {"--device", &settings.device, "auto, cpu, cuda or cuda:N"},
                      {"--precision", &settings.precision, "Of the products: fp32, tf32 or bf16"},
                      {"--width", &settings.size.width, "Features of each position"},
                      {"--layers", &settings.size.layers, "Depth of the model"},
                      {"--context", &settings.context, "Characters that the model sees at once"},
                      {"--epochs", &settings.epochs, "Passes over the text"},
                      {"--batch", &settings.batch, "Windows in a step"},
                      {"--seed", &settings.seed, "Decides the weights, the shuffling and the sample"},
                      {"--learning-rate", &settings.learning_rate, "For AdamW, at its peak"},
                      {"--stream", &settings.stream, "Keep the training text on the host"},
                      {"--sample", &settings.sample, "Characters to write"},
                      {"--temperature", &settings.temperature, "0 always takes the likeliest character"}},
                     [&] { learn(settings, build); });
}
