#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "engine/policy/policy.hpp"

namespace gpucheck {

// The costs and the advice so far.
class Summary : Policy {
 public:
  explicit Summary(const Policy& policy) : Policy(policy) {}

  void on(const ProgramBegins&) {
    costs.start(Clock::now());
    std::string off;
    for (const CheckInfo& row : kChecks) {
      if (!options.wants(row.check())) off.append(off.empty() ? "" : ", ").append(row.name);
    }
    if (!off.empty()) reporter.note("Switched off by --checks: " + off + ".", false);
  }
  void on(const DeviceSettled&) { costs.read_stopwatches(); }

  void on(const Forked&) {
    probes.pending.abandon();
    costs.forget_activity();
  }

  void on(UsageWanted& wanted) {
    wanted.usage = costs.usage(Clock::now());
    std::vector<Advice>& advice = wanted.usage.advice;
    events.publish(AdviceWanted{advice});
    std::ranges::sort(advice, std::greater{}, [](const Advice& each) { return each.cost.time; });
    if (advice.size() > kMaxAdvice) advice.erase(advice.begin() + kMaxAdvice, advice.end());
  }

  // At ever longer intervals, so that a killed run still has a summary.
  void save_if_due(Clock::time_point now) {
    const Seconds time = costs.run_time(now);
    if (time < next_) return;
    next_ = time + std::min(time, kLongestPeriod);
    reporter.sink().usage(events.publish(UsageWanted{}).usage);
  }

 private:
  static constexpr Seconds kLongestPeriod{600};  // a day's run then adds only 144 records
  static constexpr size_t kMaxAdvice = 64;       // more than anyone will act on

  Seconds next_{1};
};

}  // namespace gpucheck
