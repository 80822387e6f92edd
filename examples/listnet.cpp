// Learns to rank the documents of each query in a LETOR or SVMlight file.
#include <cstdio>

#include <gpucheck/nn.hpp>

#include "common/command_line.hpp"

using namespace gpucheck;

namespace {

struct Settings {
  std::string training;
  std::string test;
  std::string device = "auto";
  size_t epochs = 20;
  size_t batch = 16;
  size_t seed = 1;
  size_t list_length = 64;
  size_t k = 10;
};

void train(const Settings& settings) {
  const nn::Ranking training = nn::read_letor(settings.training);
  const bool has_test = !settings.test.empty();
  const nn::Ranking judged = has_test ? nn::read_letor(settings.test, training.width) : training;
  const Stream stream(Device::named(settings.device));
  std::printf("device: %s\n%zu documents in %zu queries\n", stream.device().description().c_str(),
              training.relevance.size(), training.query_starts.size() - 1);
  const nn::Dataset lists = nn::to_lists(training, settings.list_length).to(stream);
  const nn::Dataset judged_lists = has_test ? nn::to_lists(judged, settings.list_length).to(stream) : lists;

  // A sample is a whole list, and Dense scores each of its documents alone.
  nn::Sequential model({settings.list_length, training.width}, stream, settings.seed);
  model.add(nn::Dense(training.width, 64)).add(nn::ReLU()).add(nn::Dense(64, 1));

  nn::Trainer trainer(model, nn::ListNet(), nn::Adam(), lists, {.batch = settings.batch});
  for (size_t epoch = 1; epoch <= settings.epochs; ++epoch) {
    const double loss = trainer.epoch().loss;
    std::printf("epoch %2zu/%zu  loss %.4f  %s NDCG@%zu %.4f\n", epoch, settings.epochs, loss,
                has_test ? "test" : "training", settings.k,
                nn::ndcg(judged, model.predict(judged_lists.inputs()), settings.k));
  }
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  return run_example(argc, argv, "Trains a ranking model with the ListNet loss, and reports NDCG.",
                     {{"FILE", &settings.training, "Lines such as: 2 qid:7 1:0.3 2:12"},
                      {"--test", &settings.test, "Report NDCG on this file instead"},
                      {"--device", &settings.device, "auto, cpu, cuda or cuda:N"},
                      {"--epochs", &settings.epochs, "Passes over the file"},
                      {"--batch", &settings.batch, "Lists in a step"},
                      {"--seed", &settings.seed, "Decides the weights and the shuffling"},
                      {"--list-length", &settings.list_length, "Longer queries are split for training"},
                      {"-k", &settings.k, "How many of the top documents NDCG counts"}},
                     [&] { train(settings); });
}
