// Why a device has no room for a request.
#pragma once

#include <span>

#include "engine/events/failure.hpp"

namespace gpucheck {

struct Shortage {
  enum class Cause { too_large, cache, fragmentation, others, live_buffers };

  // What a context, its code and NVIDIA's libraries take, at most, that is on nobody's record.
  static constexpr uint64_t kMaxOverheadBytes = 2ULL << 30;

  // `outer` is what the driver gave to this process, and `blocks` are the live parts of pools. Both in address order.
  Shortage(const MemoryRequest& request, std::span<const AllocationPtr> outer, std::span<const AllocationPtr> blocks);

  Cause cause() const;

  MemoryRequest request;
  uint64_t live = 0;
  uint64_t cached = 0;    // in pieces of a pool that hold no block
  uint64_t stranded = 0;  // in the gaps of those that do
  uint64_t largest_gap = 0;
  uint64_t elsewhere = 0;           // neither free nor this process's; 0 if unknown
  std::vector<AllocationPtr> pins;  // the blocks of pieces that are mostly empty
};

}  // namespace gpucheck
