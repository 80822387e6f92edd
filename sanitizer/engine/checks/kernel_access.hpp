// uninit-read, out-of-bounds, use-after-free and host-pointer, from the hits of a traced launch.
#pragma once

#include <string>
#include <vector>

#include "engine/policy/session.hpp"
#include "engine/probes/backend.hpp"
#include "engine/probes/poison_read.hpp"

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
  bool is_cast = false;
  bool sees_staging = false;
};

enum class LaunchEnd { finished, bad_address, misaligned_address, other_failure };

struct AccessFault {
  Finding finding;
  TraceHit hit;
  AllocationPtr buffer;
  PoisonUse use = PoisonUse::used;
};

// One finding for each kind of fault that a kernel has in a buffer. Call it with the session's lock held.
std::vector<AccessFault> check_kernel_accesses(Session& session, const TracedLaunch& launch, const TraceTicket& ticket,
                                               const TraceResult& trace, LaunchEnd end);

}  // namespace gpucheck
