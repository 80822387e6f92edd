#pragma once

#include <mutex>
#include <vector>

#include "backend/cuda/driver.hpp"
#include "engine/probes/backend.hpp"

namespace gpucheck::cuda {

// One context's pairs of timing events. They are reused, so that dropping a stopwatch makes no driver call.
class EventStopwatches {
 public:
  // Null if no events could be had.
  std::shared_ptr<Stopwatch> start(CUcontext context, CUstream stream);
  // Their events went with the context.
  void invalidate() { valid_ = false; }

 private:
  class Running;
  using Pair = std::array<CUevent, 2>;

  std::mutex mutex_;
  std::vector<Pair> spare_;
  size_t made_ = 0;
  std::atomic<bool> valid_{true};
};

}  // namespace gpucheck::cuda
