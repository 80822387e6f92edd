#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>

#include "engine/probes/backend.hpp"

namespace gpucheck {

// Good to a few milliseconds, and several times cheaper than Clock::now, which it lags.
inline Clock::time_point coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Clock::time_point(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

// Rations repeated checks to a share of wall time. Every claimant is served once a round, and a round ends only when
// nobody who is still unserved has been asking, so the least-checked work goes first. Not thread-safe.
class Budget {
 public:
  struct Turn {
    uint64_t round = 0;
  };

  // The credit is spent first. It is counted, not timed, so that a short program is checked the same way on every run.
  Budget(double share, uint64_t credit) : share_(share), credit_(credit) {}

  bool has_credit() const { return credit_ > 0; }
  bool is_unlimited() const { return credit_ > UINT64_MAX / 2; }
  void lift_limit() { credit_ = UINT64_MAX; }

  bool allows(Turn& turn, Seconds cost) {
    if (credit_ == 0) return allows_without_credit(turn, cost);
    credit_ -= std::min(credit_, std::max<uint64_t>(1, static_cast<uint64_t>(cost / kCreditUnit)));
    return true;
  }

  bool allows_without_credit(Turn& turn, Seconds cost, Clock::time_point now = coarse_now()) {
    if (refilled_ == Clock::time_point{}) refilled_ = now;
    balance_ = std::min<Seconds>(balance_ + share_ * (now - refilled_), 2 * kIdleBalance);
    refilled_ = now;
    if (balance_ <= Seconds{0}) return false;
    if (turn.round == round_) {
      if (balance_ < kIdleBalance) return false;
      ++round_;
    }
    turn.round = round_;
    charge(cost);
    return true;
  }

  void charge(Seconds cost) { balance_ -= cost; }

  // A launch, and the bytes at a little under the bandwidth of a data-centre GPU.
  static Seconds cost_of_job(uint64_t bytes) { return kCreditUnit + Seconds{static_cast<double>(bytes) / 2e12}; }

 private:
  static constexpr Seconds kCreditUnit{5e-6};
  static constexpr Seconds kIdleBalance{1e-3};

  double share_;
  uint64_t credit_;
  uint64_t round_ = 1;
  Seconds balance_{0};
  Clock::time_point refilled_;
};

}  // namespace gpucheck
