#pragma once

#include "engine/events/events.hpp"
#include "engine/findings/cost_table.hpp"
#include "engine/model/lock_free.hpp"
#include "protocol/options.hpp"

namespace gpucheck {

// What each policy and each check is handed. They run only under the engine's lock.
struct Listener {
  const Options& options;
  const Tags& tags;
  StackTable& stacks;
  Reporter& reporter;
  LockFree& lock_free;
  Probes& probes;
  Events& events;
};

}  // namespace gpucheck
