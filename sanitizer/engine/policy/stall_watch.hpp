// Finds the waits that the host has no use for, and the small downloads that stall it on every step.
#pragma once

#include <map>

#include "engine/policy/site_span.hpp"

namespace gpucheck {

// Call it with the session's lock held.
class StallWatch {
 public:
  // What a piece of queued work gives the host a reason to wait for.
  enum class Yield { nothing, pageable_upload, pinned_upload, small_download, anything };

  explicit StallWatch(Session& session) : session_(session) {}

  void queued(Stamp work, Yield yield, Seconds in_call = {}) {
    if (last_ && !last_->gap) resumed(work, in_call);
    since_.mixes_streams |= since_.latest.tick != 0 && since_.latest.stream != work.stream;
    since_.latest = work;
    since_.last_yield = yield;
    since_.yield = std::max(since_.yield, yield == Yield::pageable_upload ? Yield::nothing : yield);
    if (yield == Yield::small_download) since_.in_downloads += in_call;
  }

  void waited(const Stack* stack, const Interval& call, const Order::Frontier& awaited, bool is_free, bool is_emulated);
  // The host has read a timer of the device's.
  void timed() {
    if (last_) last_->is_needed = true;
  }

  void advise(std::vector<Advice>& advice);
  void forget() {
    last_.reset();
    sites_.clear();
  }

 private:
  struct Site {
    SiteSpan span;
    uint64_t stalls = 0;
    Seconds waited{0};
    Seconds lost{0};
  };
  struct Work {
    Stamp latest;
    bool mixes_streams = false;
    Yield yield = Yield::nothing;
    Yield last_yield = Yield::nothing;
    Seconds in_downloads{0};
  };
  // A wait is judged at the next one, once it is known what the host did with it.
  struct Wait {
    Site* site;
    Stall kind;
    uint32_t stream;
    bool is_needed;
    Seconds waited;
    Seconds ended;
    std::optional<Seconds> gap;  // until the device was given more work
  };

  void resumed(Stamp work, Seconds in_call);
  bool host_was_active();
  void close_last();

  Session& session_;
  std::map<std::pair<const Stack*, Stall>, Site> sites_;
  std::map<Address, bool> is_programs_call_;
  Work since_;
  std::optional<Wait> last_;
  uint64_t launches_at_last_ = 0;
};

}  // namespace gpucheck
