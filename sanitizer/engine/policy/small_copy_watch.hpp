// Finds the call sites whose many small copies could be one.
#pragma once

#include <unordered_map>

#include "engine/policy/copy.hpp"
#include "engine/policy/site_span.hpp"

namespace gpucheck {

// Call it with the session's lock held.
class SmallCopyWatch {
 public:
  explicit SmallCopyWatch(Session& session) : session_(session) {}

  void copied(const CopyPlan& plan) {
    if (plan.bytes() > kMaxBytes || plan.copy.deferred || plan.stack->origin == Origin::vendor) return;
    Site& site = sites_[plan.stack];
    // A launch in between may need the one copy and make the data for the next, unless they walk through a host array.
    const bool walks = plan.is_upload() && plan.copy.from.extent.address == site.source_end;
    const Address places = plan.copy.to.extent.address + plan.copy.from.extent.address;
    const bool polls = std::exchange(site.places, places) == places;
    const bool joins = site.span.calls != 0 && !polls && (walks || site.span.last_launch == session_.launches());
    site.run = joins ? site.run + 1 : 1;
    if (site.run >= kMinRun)
      site.joined += {site.run == kMinRun ? kMinRun : 1, (site.run == kMinRun ? kMinRun : 1) * plan.bytes()};
    site.source_end = plan.copy.from.extent.end();
    site.kind = plan.activity();
    site.span.note_call(session_, plan.call.start, plan.copy.is_emulated);
  }

  void advise(std::vector<Advice>& advice) {
    for (const auto& [stack, site] : sites_) {
      if (site.joined.calls == 0) continue;
      const Cost cost = site.span.cost_of_copies(session_, stack, site.joined.calls, site.joined.bytes);
      if (auto found = small_transfers(site.span.waste(session_, stack, cost), site.kind,
                                       session_.ledger.large_copy_rate(site.kind))) {
        advice.push_back(std::move(*found));
      }
    }
  }

  void forget() { sites_.clear(); }

 private:
  static constexpr uint64_t kMaxBytes = 32 << 10;
  static constexpr uint64_t kMinRun = 8;

  struct Site {
    SiteSpan span;
    Activity kind{};
    Address source_end = 0;
    Address places = 0;
    uint64_t run = 0;
    Cost joined;
  };

  Session& session_;
  std::unordered_map<const Stack*, Site> sites_;
};

}  // namespace gpucheck
