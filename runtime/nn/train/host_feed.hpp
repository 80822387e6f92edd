// Brings batches of a data set on the host to the device, on a stream of its own.
#pragma once

#include "gpucheck/pinned.hpp"
#include "train/batch.hpp"

namespace gpucheck::nn::detail {

// A batch goes from pinned memory to a landing place on the device, and from there into the Batch when its turn comes.
// So the host gathers and uploads one batch while the device trains on the one before.
class HostFeed {
 public:
  HostFeed(Batch& batch, Stream compute, Location where);
  HostFeed(const HostFeed&) = delete;
  HostFeed& operator=(const HostFeed&) = delete;
  ~HostFeed();

  // Queues the samples that gather_batch would have drawn.
  void load(Batch& batch, const Dataset& data, const ops::Draw& draw, const Progress& progress, Location where);

 private:
  Stream compute_;
  Stream transfers_;
  Buffer<std::byte> landing_;
  PinnedArray<std::byte> pinned_;
};

}  // namespace gpucheck::nn::detail
