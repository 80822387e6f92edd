// Work that is recorded once and replayed with a single call: a CUDA graph, or its like on the CPU device.
#pragma once

#include <functional>

#include "gpucheck/stream.hpp"

namespace gpucheck {

class Graph {
 public:
  // Records, without running them, the launches, products, fills and device copies that `work` queues on `stream`.
  // Allocating, uploading, downloading or waiting throws. Addresses and values are frozen, so the buffers must outlive
  // the graph. Run the work once before recording it: the engine cannot scan operands while they are recorded.
  Graph(Stream stream, const std::function<void()>& work, Location where = Location::here());

  void replay(Location where = Location::here()) const;

 private:
  Stream stream_;
  std::function<void()> replay_;
};

}  // namespace gpucheck
