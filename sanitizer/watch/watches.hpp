#pragma once

#include "core/session.hpp"
#include "watch/copy_watch.hpp"
#include "watch/error_watch.hpp"
#include "watch/launch_watch.hpp"
#include "watch/memory_watch.hpp"
#include "watch/operation_watch.hpp"

namespace gpucheck {

// Everything that turns events into findings. It knows nothing of CUDA, of hooks or of files.
struct Watches {
  Watches(const Options& options, const Tags& tags, Sink& sink, AddressSpace& addresses)
      : session(options, tags, sink, addresses) {}

  Session session;
  ErrorWatch errors{session};
  Traffic traffic{session};
  MemoryWatch memory{session, traffic};
  CopyWatch copies{session, traffic};
  OperationWatch operations{session, traffic};
  LaunchWatch launches{session, errors, traffic};
};

}  // namespace gpucheck
