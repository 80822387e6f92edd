#include "engine/policy/stall_watch.hpp"

#include <algorithm>
#include <utility>

#include "engine/base/host_activity.hpp"

namespace gpucheck {

void StallWatch::waited(const Stack* stack, const Interval& call, const Order::Frontier& awaited, bool is_free,
                        bool is_emulated) {
  const Seconds now = session_.program_time(call.end);
  // A second wait in a row adds nothing, and one for older work only keeps the queue short.
  if (since_.latest.tick == 0) {
    if (last_) last_->ended = now;
    return;
  }
  close_last();
  const Work work = std::exchange(since_, {});
  const bool follows_launch = std::exchange(launches_at_last_, session_.launches()) != session_.launches();
  if (!Order::covers(awaited, work.latest)) since_ = work;
  // A framework makes a blocking upload out of an asynchronous one and a wait.
  if (since_.latest.tick != 0 || work.yield == Yield::anything || work.yield == Yield::pinned_upload ||
      work.last_yield == Yield::pageable_upload)
    return;
  // Nobody can drop a wait inside one of NVIDIA's libraries, but a call that fetches a result can be made less often.
  if (work.yield == Yield::small_download ? !follows_launch : stack->origin == Origin::vendor) return;

  const Stall kind = work.yield == Yield::small_download ? Stall::small_download
                     : is_free                           ? Stall::free
                                                         : Stall::idle_wait;
  Site& site = sites_[{stack, kind}];
  site.span.note_call(session_, call.start, is_emulated);
  last_ = {&site, kind, work.latest.stream, work.mixes_streams, call.length() + work.in_downloads, now};
  host_activity::listen();
}

void StallWatch::resumed(Stamp work, Seconds in_call) {
  last_->gap = std::max(session_.program_time(Clock::now()) - in_call - last_->ended, Seconds{0});
  // The wait may be what puts two streams in order, or time the work, or tell someone that it is done.
  last_->is_needed |= work.stream != last_->stream || host_was_active();
}

bool StallWatch::host_was_active() {
  host_activity::listening = false;
  return host_activity::memory_is_shared || std::ranges::any_of(host_activity::callers, [&](const auto& slot) {
           const Address caller = slot.load(std::memory_order_relaxed);
           if (caller == 0) return false;
           const auto [known, is_new] = is_programs_call_.try_emplace(caller);
           if (is_new) {
             const Module* module = session_.stacks.intern({&caller, 1})->caller;
             known->second = module != nullptr && module->origin != Origin::vendor;
           }
           return known->second;
         });
}

void StallWatch::close_last() {
  const std::optional<Wait> wait = std::exchange(last_, std::nullopt);
  if (!wait || !wait->gap) return;
  if (wait->kind != Stall::small_download && (wait->is_needed || since_.mixes_streams)) return;
  Site& site = *wait->site;
  ++site.stalls;
  site.waited += wait->waited;
  // Without the wait, the host's next work and the device's last would have run side by side.
  site.lost += site.span.is_emulated ? kTypicalCall : std::min(wait->waited, *wait->gap);
}

void StallWatch::advise(std::vector<Advice>& advice) {
  for (const auto& [key, site] : sites_) {
    const auto& [stack, kind] = key;
    const SiteSpan& span = site.span;
    if (10 * site.stalls < 9 * span.calls) continue;
    auto found = redundant_sync(span.waste(session_, stack, {site.stalls, 0, site.lost}), kind, site.waited);
    if (found && (kind != Stall::small_download ||
                  runs_every_step(span.calls, span.last_launch - span.first_launch, session_.ledger.launches()))) {
      advice.push_back(std::move(*found));
    }
  }
}

}  // namespace gpucheck
