#pragma once

#include <chrono>
#include <ctime>
#include <thread>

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

// For what cannot wake its waiter, such as the GPU or another process. False if the time ran out.
bool poll_until(Seconds limit, std::chrono::microseconds pause, auto&& holds) {
  for (const auto start = Clock::now(); !holds(); std::this_thread::sleep_for(pause)) {
    if (Clock::now() - start > limit) return false;
  }
  return true;
}

}  // namespace gpucheck
