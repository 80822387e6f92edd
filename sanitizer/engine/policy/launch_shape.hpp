// What makes one launch a repeat of another.
#pragma once

#include <boost/container/small_vector.hpp>

#include "engine/model/allocation_map.hpp"
#include "engine/probes/launch.hpp"

namespace gpucheck {

struct LaunchOperand {
  AllocationPtr buffer;
  Address pointer;
  bool is_whole_argument;
  bool was_fresh = false;
  uint32_t place = 0;  // what it has in common with its like in other launches; it grows along the operands
};

struct LaunchShape {
  void read(const Launch& launch, const Stack* stack, const AllocationMap& allocations);
  const Allocation* buffer_at(uint32_t place) const;

  boost::container::small_vector<LaunchOperand, kManyPointers> operands;

  uint64_t site = 0;       // the kernel and the call site
  uint64_t signature = 0;  // with the shape class and the state of each pointer
  uint64_t exact = 0;      // with every size and scalar
  bool has_freed_operand = false;
  // A stock library has been run on every size. And the unused parts of its structs hold old pointers, whose buffers
  // come and go, so the pointers in a struct do not count, and go by their word.
  bool is_stock = false;
};

}  // namespace gpucheck
