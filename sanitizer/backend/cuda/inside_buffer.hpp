// The memory with which one traced launch at a time watches the inside of its blocks.
#pragma once

#include "backend/cuda/mapped_memory.hpp"
#include "engine/engine.hpp"
#include "engine/probes/inside_launch.hpp"

namespace gpucheck::cuda {

// It takes no memory until it is first used. The context must be current.
class InsideBuffer {
 public:
  // Queues the making of empty tables, and puts their addresses on the device in `data`. Gives the answer for each
  // watch, or none if it could not.
  std::vector<const InsideAnswer*> prepare(Engine& engine, CUcontext context, CUstream stream,
                                           std::span<const InsideWatch> watches, TraceData& data);

 private:
  // The start of an InsideData.
  struct Head {
    InsideLayout layout;
    InsideAnswer* answer;
  };
  struct HostSide {
    Head head;
    InsideAnswer answer;
  };

  bool create(Engine& engine, CUcontext context);

  CUdeviceptr device_ = 0;
  MappedMemory mapped_{};
};

}  // namespace gpucheck::cuda
