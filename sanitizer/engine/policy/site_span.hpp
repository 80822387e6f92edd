#pragma once

#include "engine/checks/advice.hpp"
#include "engine/policy/session.hpp"

namespace gpucheck {

// When a call site was in use, on a clock that stops while the engine itself holds the program up.
struct SiteSpan {
  void note_call(Session& session, Clock::time_point now, bool emulated) {
    last = session.program_time(now);
    last_launch = session.launches();
    if (calls++ != 0) return;
    first = last;
    first_launch = last_launch;
    is_emulated = emulated;
    ranges = current_ranges().names();
  }

  Waste waste(Session& session, const Stack* stack, const Cost& cost) const {
    return {stack, ranges, cost, last - first, session.program_time(Clock::now()), is_emulated};
  }

  // What the given share of this site's copies cost.
  Cost cost_of_copies(Session& session, const Stack* stack, uint64_t copies, uint64_t bytes) const {
    const Cost all = session.ledger.copies_at(stack);
    if (all.bytes == 0) return {};
    const Seconds typical = copies * kTypicalCall + Seconds{static_cast<double>(bytes) / kTypicalBytesPerSecond};
    const double share = std::min(static_cast<double>(bytes) / static_cast<double>(all.bytes), 1.0);
    return {copies, bytes, is_emulated ? typical : share * all.time};
  }

  uint64_t calls = 0;
  Seconds first{0};
  Seconds last{0};
  uint64_t first_launch = 0;
  uint64_t last_launch = 0;
  bool is_emulated = false;
  std::vector<std::string> ranges;
};

}  // namespace gpucheck
