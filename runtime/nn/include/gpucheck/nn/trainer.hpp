// Training and evaluation of a model on a data set.
#pragma once

#include <tuple>

#include "gpucheck/nn/loss.hpp"
#include "gpucheck/nn/optimizer.hpp"
#include "gpucheck/nn/sequential.hpp"

namespace gpucheck::nn {

struct Metrics {
  size_t samples = 0;
  double loss = 0;                 // the mean over the samples
  std::optional<double> accuracy;  // from 0 to 1, if the loss classifies
};

struct TrainOptions {
  size_t batch = 128;
  bool shuffle = true;
  // Record the step and replay it. Turn it off to see every step's layers in a profiler.
  bool graph = true;
  // The update takes the gradients as if scaled down to this norm, over all parameters together. 0 is no limit.
  double clip_norm = 0;
  // The learning rate rises in a line over the first warmup_steps, then falls along a cosine to 0 at cosine_steps.
  // Both count all of the model's steps, so a resumed run keeps its place. 0 leaves that part out.
  size_t warmup_steps = 0;
  size_t cosine_steps = 0;
  // The data set stays on the host, and each batch is uploaded while the one before it trains.
  bool stream_from_host = false;

  // A structured binding takes the fields that the first release had.
  template <size_t kIndex>
  auto& get() {
    return std::get<kIndex>(std::tie(batch, shuffle, graph));
  }
  template <size_t kIndex>
  const auto& get() const {
    return std::get<kIndex>(std::tie(batch, shuffle, graph));
  }
};

// The model remembers how far training has come, so a new Trainer goes on where the last one stopped.
class Trainer {
 public:
  template <std::derived_from<Loss> L>
  Trainer(Sequential& model, L loss, Optimizer optimizer, Dataset data, TrainOptions options = {},
          Location where = Location::here())
      : Trainer(model, std::unique_ptr<const Loss>(new L(std::move(loss))), optimizer, std::move(data), options,
                where) {}
  Trainer(Sequential& model, std::unique_ptr<const Loss> loss, Optimizer optimizer, Dataset data,
          TrainOptions options = {}, Location where = Location::here());
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  // Queues one batch. After the first, it makes no allocation, and no transfer or wait unless it streams.
  void step(Location where = Location::here());
  // Steps to the end of the current epoch, and returns take_metrics(). A long one shows progress on a terminal.
  Metrics epoch(Location where = Location::here());
  // Waits for the steps since the last call, and returns their metrics.
  Metrics take_metrics(Location where = Location::here());

  void set_learning_rate(double rate, Location where = Location::here());

  size_t steps_done() const;
  size_t epochs_done() const;

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

// With Dropout off.
Metrics evaluate(Sequential& model, const Loss& loss, const Dataset& data, Location where = Location::here());

// Writes each parameter's gradient for the whole of `data` as one training batch, and updates nothing.
Metrics compute_gradients(Sequential& model, const Loss& loss, const Dataset& data, Location where = Location::here());

}  // namespace gpucheck::nn

template <>
struct std::tuple_size<gpucheck::nn::TrainOptions> : std::integral_constant<size_t, 3> {};
template <size_t kIndex>
struct std::tuple_element<kIndex, gpucheck::nn::TrainOptions> : std::conditional<kIndex == 0, size_t, bool> {};
