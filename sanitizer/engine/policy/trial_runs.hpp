// Recognizes the launches that an autotuner times, since a check among them would change which candidate wins.
#pragma once

#include <atomic>
#include <string_view>

#include "engine/base/known_kernels.hpp"
#include "engine/base/stacks.hpp"

namespace gpucheck {

// What it knows of the work under way is kept for each thread. Thread-safe.
class TrialRuns {
 public:
  enum class Care {
    none,
    timed,      // no fill, no scan, and a trace only of a kernel that has never had one
    untouched,  // not even that: it only works on the autotuner's own scratch
  };

  // For an event that takes the time. True if it begins an interval that a library measures for itself.
  static bool timer_recorded(const Stack& stack);
  static void host_waited() { state = {.last_launch = state.last_launch}; }
  static bool is_timing() { return state.care != Care::none; }

  Care launching(const Stack& stack, KernelKind kind);

 private:
  struct State {
    Care care;
    bool clock_runs;
    uint32_t launches;
    const Stack* last_launch;
  };

  static inline constinit thread_local State state{};

  // The call in XLA's autotuner below which it warms a candidate up, times it and compares its results.
  std::atomic<const Frame*> tuner_{nullptr};
};

}  // namespace gpucheck
