#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

#include "engine/base/own_time.hpp"
#include "engine/probes/backend.hpp"

namespace gpucheck {

// Bounds the engine's waits for a device. A kernel may be waiting for the very thread that we hold up, so a wait that
// runs out is followed by a spell, longer each time, in which nothing waits at all.
class WaitLimit {
 public:
  static constexpr Seconds kLongest{2};  // far longer than a training step, and short enough not to look like a hang

  bool is_spent() const { return Clock::now() < resumes_.load(); }

  bool wait_for(Ticket& ticket) {
    const OwnTime own_time;
    if (is_spent()) return ticket.wait(Seconds{0});
    if (ticket.wait(kLongest)) return true;
    const int spell = 2 << std::min(timeouts_++, kMaxDoublings);
    resumes_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(spell * kLongest);
    return false;
  }

 private:
  static constexpr int kMaxDoublings = 6;  // so that checks resume after some minutes at most

  std::atomic<Clock::time_point> resumes_{};
  std::atomic<int> timeouts_{0};
};

}  // namespace gpucheck
