#pragma once

#include <atomic>

#include "engine/base/clock.hpp"

namespace gpucheck {

// Adds up, for a scope, time for which the engine holds the program up. Advice must not count that as the program's.
class OwnTime {
 public:
  OwnTime() : start_(Clock::now()) { ++depth; }
  ~OwnTime() {
    if (--depth == 0) ticks += (Clock::now() - start_).count();
  }
  OwnTime(const OwnTime&) = delete;
  OwnTime& operator=(const OwnTime&) = delete;

  static Seconds total() { return Clock::duration(ticks.load(std::memory_order_relaxed)); }

 private:
  static inline thread_local int depth = 0;
  static inline std::atomic<Clock::rep> ticks{0};
  Clock::time_point start_;
};

}  // namespace gpucheck
