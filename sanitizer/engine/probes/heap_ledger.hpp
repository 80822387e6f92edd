// Whether a context's table of its heap can be believed. It can only while every launch that may call malloc or free
// is watched.
#pragma once

#include <atomic>

#include "engine/probes/heap_data.hpp"

namespace gpucheck {

// Any thread may read it, and call `miss`. The rest is for one at a time, with no `miss` under way.
class HeapLedger {
 public:
  // Call it before a launch whose mallocs and frees will not be seen. True the first time.
  bool miss() {
    if (uint32_t* flag = flag_.exchange(nullptr)) __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST);
    return !has_missed_.exchange(true);
  }

  // The table has been emptied, with the device idle. `is_stale` is the flag that the patches read.
  void begin(uint32_t& is_stale) {
    is_stale = 0;
    flag_ = &is_stale;
  }

  void count_launch() { ++launches_; }

  bool is_current() const { return flag_ != nullptr; }
  bool knows_all_blocks() const { return !has_missed_; }
  // The watched ones that may call malloc or free.
  uint64_t launches() const { return launches_; }

 private:
  std::atomic<uint32_t*> flag_ = nullptr;
  std::atomic<bool> has_missed_ = false;
  std::atomic<uint64_t> launches_ = 0;
};

}  // namespace gpucheck
