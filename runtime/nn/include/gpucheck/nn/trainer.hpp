// Training and evaluation of a model on a data set that is already on its device.
#pragma once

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

  // Queues one batch. After the first, it makes no allocation, transfer or wait.
  void step(Location where = Location::here());
  // Steps to the end of the current epoch, and returns take_metrics().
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
