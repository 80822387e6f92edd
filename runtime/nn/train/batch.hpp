// The device memory of one batch, and the running metrics of all batches so far.
#pragma once

#include "core/network.hpp"
#include "gpucheck/nn/trainer.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn::detail {

// Throws unless the data suits both the model and the loss, and is on the model's device, or if streamed on the host.
void require_trainable(const Network& network, const Loss& loss, const Dataset& data, Location where,
                       bool streamed = false);

class Batch {
 public:
  Batch(const Loss& loss, const Dataset& data, size_t capacity, const Stream& stream, Location where);

  // Copies in consecutive samples.
  void load(const Dataset& data, size_t first, size_t count);
  // The forward pass and the loss, which leaves its gradient for Network::backward.
  void score(Network& network, size_t count, bool training);
  // Downloads the totals and clears them.
  Metrics take_metrics(size_t samples, Location where);

  Tensor& inputs() { return inputs_; }
  Tensor& targets() { return targets_; }
  View<double> totals() { return totals_.view(); }
  ops::Scored scored(size_t count);

 private:
  View<float> losses(size_t count) { return losses_.first(count); }
  View<float> hits(size_t count) { return hits_.first(hits_.empty() ? 0 : count); }

  const Loss& loss_;
  Stream stream_;
  Tensor inputs_;
  Tensor targets_;
  Buffer<float> losses_;
  Buffer<float> hits_;
  Buffer<double> totals_;
};

// The whole of `data`, forward and backward, as one training batch. The layers' states stay as they were.
Metrics run_as_one_batch(Network& network, const Loss& loss, const Dataset& data, const Probe& probe, Location where);

}  // namespace gpucheck::nn::detail
