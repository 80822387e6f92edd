#include "common/image_classifier.hpp"

#include <chrono>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <gpucheck/nn/deep.hpp>

#include "common/command_line.hpp"

using namespace gpucheck;
namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

namespace {

const nn::Shape kImage{1, 28, 28};

struct Settings {
  size_t epochs;
  Recipe recipe;
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string device = "auto";
  std::string checkpoint;
  size_t batch = 128;
  size_t seed = 1;
  bool no_graph = false;
  bool stop_at_nan = false;
};

// Copies of MNIST spell the names in several ways.
std::string find_file(const fs::path& folder, const std::string& stem, const std::string& suffix) {
  for (const std::string& ending : {"-" + suffix + ".gz", "-" + suffix, "." + suffix}) {
    if (fs::is_regular_file(folder / (stem + ending))) return folder / (stem + ending);
  }
  throw Error(folder.string() + " has no " + stem + "-" + suffix +
              "[.gz]. Install the package dataset-fashion-mnist, or give --data a folder with MNIST's four files.");
}

nn::Dataset read_images(const fs::path& folder, const std::string& part) {
  return nn::read_idx(find_file(folder, part + "-images", "idx3-ubyte"),
                      find_file(folder, part + "-labels", "idx1-ubyte"), kImage);
}

void train(const Settings& settings, void (*build)(nn::Sequential&)) {
  const Stream stream(Device::named(settings.device));
  std::printf("device: %s\n", stream.device().description().c_str());
  std::fflush(stdout);
  const nn::Dataset training = read_images(settings.data, "train").to(stream);
  const nn::Dataset test = read_images(settings.data, "t10k").to(stream);

  nn::Sequential model(kImage, stream, settings.seed);
  build(model);
  model.stop_at_nan(settings.stop_at_nan);
  if (fs::exists(settings.checkpoint)) nn::load_checkpoint(model, settings.checkpoint);

  const nn::SoftmaxCrossEntropy loss;
  const Recipe& recipe = settings.recipe;
  nn::TrainOptions options{.batch = settings.batch, .graph = !settings.no_graph};
  if (recipe.scheduled && settings.batch != 0) {
    options.cosine_steps = settings.epochs * ((training.size() - 1) / settings.batch + 1);
    options.warmup_steps = options.cosine_steps / 20;
  }
  nn::Trainer trainer(model, loss,
                      nn::AdamW{.learning_rate = recipe.learning_rate, .weight_decay = recipe.weight_decay}, training,
                      options);
  if (trainer.steps_done() != 0) std::printf("resuming after epoch %zu\n", trainer.epochs_done());
  while (trainer.epochs_done() < settings.epochs) {
    const auto start = Clock::now();
    const nn::Metrics seen = trainer.epoch();
    const std::chrono::duration<double> took = Clock::now() - start;
    std::printf("epoch %2zu/%zu  loss %.4f  accuracy %.2f%%  %.0f samples/s\n", trainer.epochs_done(), settings.epochs,
                seen.loss, 100 * seen.accuracy.value_or(0), static_cast<double>(seen.samples) / took.count());
    std::fflush(stdout);
    if (!std::isfinite(seen.loss)) throw Error("training diverged. Run with --stop-at-nan to see where.");
    if (!settings.checkpoint.empty()) nn::save_checkpoint(model, settings.checkpoint);
  }
  const nn::Metrics result = nn::evaluate(model, loss, test);
  std::printf("test loss %.4f  test accuracy %.2f%%\n", result.loss, 100 * result.accuracy.value_or(0));
}

}  // namespace

int train_image_classifier(int argc, char** argv, size_t default_epochs, void (*build)(nn::Sequential&),
                           Recipe recipe) {
  Settings settings{.epochs = default_epochs, .recipe = recipe};
  return run_example(argc, argv, "Trains an image classifier on Fashion-MNIST or MNIST.",
                     {{"--data", &settings.data, "A folder with the four IDX files"},
                      {"--device", &settings.device, "auto, cpu, cuda or cuda:N"},
                      {"--epochs", &settings.epochs, "Passes over the training set"},
                      {"--batch", &settings.batch, "Samples in a step"},
                      {"--seed", &settings.seed, "Decides the weights and the shuffling"},
                      {"--learning-rate", &settings.recipe.learning_rate, "For Adam"},
                      {"--checkpoint", &settings.checkpoint, "Resume from this file, and save to it after each epoch"},
                      {"--no-graph", &settings.no_graph, "Launch every step's kernels one by one, for a profiler"},
                      {"--stop-at-nan", &settings.stop_at_nan, "Name the kernel that makes the first NaN or infinity"}},
                     [&] { train(settings, build); });
}
