#pragma once

#include <atomic>

#include "engine/base/own_time.hpp"

namespace gpucheck {

// Bounds the engine's waits for a device. A kernel may be waiting for the very thread that we hold up, so a wait that
// runs out is followed by a spell, longer each time, in which nothing waits at all.
class Patience {
 public:
  static constexpr Seconds kLimit{2};

  bool is_spent() const { return Clock::now() < resumes_.load(); }

  bool wait_for(Ticket& ticket) {
    const OwnTime own_time;
    if (is_spent()) return ticket.wait(Seconds{0});
    if (ticket.wait(kLimit)) return true;
    const int spell = 2 << std::min(timeouts_++, 6);
    resumes_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(spell * kLimit);
    return false;
  }

 private:
  std::atomic<Clock::time_point> resumes_{};
  std::atomic<int> timeouts_{0};
};

}  // namespace gpucheck
