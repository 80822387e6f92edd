#pragma once

#include <chrono>
#include <ctime>

namespace gpucheck {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// A call, on the host's clock.
struct Interval {
  Clock::time_point start;
  Clock::time_point end;
  Seconds length() const { return end - start; }
};

// Good to a few milliseconds, and several times cheaper than Clock::now, which it lags.
inline Clock::time_point coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Clock::time_point(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

}  // namespace gpucheck
