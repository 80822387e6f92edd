// The memory in which a context's traced launches keep track of its heap.
#pragma once

#include <functional>

#include "backend/cuda/mapped_memory.hpp"
#include "engine/engine.hpp"
#include "engine/probes/heap_ledger.hpp"

namespace gpucheck::cuda {

// It takes no memory until a kernel may call malloc or free. The context must be current.
class HeapWatch {
 public:
  HeapWatch(Engine& engine, CUcontext context) : engine_(engine), context_(context) {}

  // Makes an empty table, unless there is one that is current. No other launch may be made meanwhile.
  bool begin(CUstream stream, const std::function<bool()>& wait_until_idle);
  // Call it before a launch that may call malloc or free unseen.
  void miss();

  HeapView view() const {
    return {pointer_to<HeapTable>(table_), pointer_to<uint32_t>(flag_.device), pages_, ledger.knows_all_blocks()};
  }

  HeapLedger ledger;

 private:
  bool create();

  Engine& engine_;
  CUcontext context_;
  CUdeviceptr table_ = 0;
  uint32_t pages_ = 0;
  MappedMemory flag_{};
};

}  // namespace gpucheck::cuda
