// The check of a thread's accesses to its own stack. It also compiles for the CPU, for the tests.
#pragma once

#include "engine/probes/trace_hits.hpp"

namespace gpucheck::trace {

// The access's address is its offset in the thread's local memory.
GPUCHECK_HOST_DEVICE void check_local(TraceData& data, const Access& access) {
  const LocalBounds& bounds = data.settings.local;
  if (bounds.top == 0) return;
  if (data.settings.counts_work) count_for_warp(data.work);
  const uint32_t depth = bounds.depth_at(access.pc);
  if (access.address + access.size <= bounds.top && access.address + depth >= bounds.top) return;
  record(data, access, HitKind::local_outside, kNoRegion, [&](TraceHit& hit) {
    hit.local = {static_cast<int32_t>(access.address - bounds.top), depth};
  });
}

}  // namespace gpucheck::trace
