// An optimizer's settings, joined to the state that the model holds for it.
#pragma once

#include "core/network.hpp"
#include "gpucheck/nn/trainer.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn::detail {

// Throws if a setting is out of its range.
void require_sound(const Optimizer& optimizer, Location where);
void require_sound(const TrainOptions& options, Location where);

// It holds views, so it is valid for one generation of the network.
class Updater {
 public:
  Updater(Network& network, const Optimizer& optimizer, const TrainOptions& options, Location where);

  void update(const Optimizer& optimizer, const Stream& stream);
  // The caller advances it after each update.
  View<int64_t> steps() const { return steps_; }

 private:
  std::vector<ops::Updated> parameters_;
  View<int64_t> steps_;
  View<const int64_t> model_steps_;
  ops::Pacing pacing_;
  Buffer<float> squares_;  // empty without clipping
  Buffer<float> factors_;  // empty with neither clipping nor a schedule
};

}  // namespace gpucheck::nn::detail
