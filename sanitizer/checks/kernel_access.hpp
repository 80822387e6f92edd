// uninit-read, out-of-bounds, use-after-free and host-pointer, from the hits of a traced launch.
#pragma once

#include <string>
#include <vector>

#include "core/backend.hpp"
#include "core/session.hpp"

namespace gpucheck {

// A traced launch, and how memory stood when it began.
struct TracedLaunch {
  const Stack* stack = nullptr;
  uint64_t number = 0;
  bool library_kernel = false;
  bool device_reads_pageable = false;
  std::vector<AllocationPtr> buffers;  // one for each region of the trace
  std::vector<bool> was_fresh;
  std::vector<AllocationPtr> operands;  // those that its arguments point to
};

enum class LaunchEnd { finished, bad_address, other_failure };

struct AccessFault {
  Finding finding;
  TraceHit hit;
  AllocationPtr buffer;
  bool only_moved = false;
};

// Call it with the session's lock held. The findings lack only the kernel's place.
std::vector<AccessFault> check_kernel_accesses(Session& session, const TracedLaunch& launch, const TraceResult& trace,
                                               LaunchEnd end);

}  // namespace gpucheck
