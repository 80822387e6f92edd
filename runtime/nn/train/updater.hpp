// An optimizer's settings, joined to the state that the model holds for it.
#pragma once

#include "core/network.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn::detail {

// Throws if a setting is out of its range.
void require_sound(const Optimizer& optimizer, Location where);

// It holds views, so it is valid for one generation of the network.
class Updater {
 public:
  Updater(Network& network, const Optimizer& optimizer, Location where);

  void update(const Optimizer& optimizer, const Stream& stream) const;
  // The caller advances it after each update.
  View<int64_t> steps() const { return steps_; }

 private:
  std::vector<ops::Updated> parameters_;
  View<int64_t> steps_;
};

}  // namespace gpucheck::nn::detail
