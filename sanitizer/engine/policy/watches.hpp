#pragma once

#include "engine/policy/cache_watch.hpp"
#include "engine/policy/copy_watch.hpp"
#include "engine/policy/error_watch.hpp"
#include "engine/policy/launch_watch.hpp"
#include "engine/policy/memory_watch.hpp"
#include "engine/policy/operation_watch.hpp"
#include "engine/policy/product_watch.hpp"
#include "engine/policy/session.hpp"
#include "engine/policy/trial_runs.hpp"

namespace gpucheck {

// Everything that turns events into findings. It knows nothing of CUDA, of hooks or of files.
struct Watches {
  Watches(const Options& options, const Tags& tags, Sink& sink, AddressSpace& addresses)
      : session(options, tags, sink, addresses) {}

  Session session;
  ErrorWatch errors{session};
  Traffic traffic{session};
  MemoryWatch memory{session, traffic, errors};
  CopyWatch copies{session, traffic};
  OperationWatch operations{session, traffic};
  ProductWatch products{session, operations};
  LaunchWatch launches{session, errors, traffic};
  CacheWatch caches;
  TrialRuns trials;

  // A pool has a limit of its own, which it can reach without asking the driver.
  void pool_refused(uint64_t bytes, const Backend* device) {
    if (errors.holds_allocation_failure()) return;
    errors.failed({.kind = Failure::Kind::allocation,
                   .call = "an allocation from a pool",
                   .error = "out of memory",
                   .detail = "It asked for " + size_text(bytes) + ", which is past the pool's own limit.",
                   .device = device},
                  session.stacks.capture());
  }
};

}  // namespace gpucheck
