#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "engine/base/host_activity.hpp"
#include "engine/checks/advice.hpp"

namespace gpucheck {
namespace {

enum class Stall { idle_wait, free, small_download };

constexpr auto kStallWords = std::to_array<Words>({
    {"the host waited for the device {} times, and used no result",
     "drop the wait. Work on one stream runs in order without it, and a download waits by itself."},
    {"freeing memory made the host wait for the device {} times",
     "allocate once and reuse the buffer, or use cudaMallocAsync and cudaFreeAsync."},
    {"a small download stalled the host on every step, {} times in all",
     "keep the value on the device, add it up there, and download it once or now and then."},
});

// The lost overlap is hard to see in full, so less is asked of a wait.
constexpr Threshold kWaitThreshold{50, Seconds{1e-3}, 0.005, 0.0001};

// Tells a site that is called on every step from one that is called now and then, by how many of the `launches` made
// meanwhile came from sites that were called just as often.
bool runs_every_step(uint64_t calls, uint64_t launches, const SiteTable<uint64_t>& launch_sites) {
  uint64_t sites = 0;
  uint64_t in_step = 0;
  launch_sites.for_each([&](const Stack* /*site*/, uint64_t count) {
    if (5 * count < 4 * calls || 4 * count > 5 * calls) return;
    ++sites;
    in_step += count;
  });
  // A deep net launches from each layer's lines many times a step, but its loss and its optimizer run once.
  return in_step * (sites >= 8 ? 32 : 8) >= launches;
}

// Finds the waits that the host has no use for, and the small downloads that stall it on every step.
struct RedundantSync : Checker {
  using Yield = WorkQueued::Yield;

  struct Site {
    SiteSpan span;
    uint64_t stalls = 0;
    Seconds waited{0};
    Seconds lost{0};
    uint64_t slept_before = 0;  // launches, at its first call and its last
    uint64_t slept_until = 0;
  };
  // A wait can be weighed only if the work on both sides of it was seen.
  struct Calls {
    uint64_t all = 0;
    uint64_t unweighed = 0;
    uint64_t asleep = 0;  // of those
  };
  struct Work {
    Stamp latest;
    bool mixes_streams = false;
    Yield yield = Yield::nothing;
    Yield last_yield = Yield::nothing;
    Seconds in_downloads{0};
  };
  // A wait is weighed at the next one, once it is known what the host did with it.
  struct Wait {
    Site* site;
    Calls* calls;
    Stall kind;
    uint32_t stream;
    bool is_needed;
    Seconds waited;
    Seconds ended;
    std::optional<Seconds> gap;  // until the device was given more work
  };

  void on(const WorkQueued& queued) {
    const auto& [work, yield, in_call] = queued;
    if (last && !last->gap) resumed(work, in_call);
    since.mixes_streams |= since.latest.tick != 0 && since.latest.stream != work.stream;
    since.latest = work;
    since.last_yield = yield;
    since.yield = std::max(since.yield, yield == Yield::pageable_upload ? Yield::nothing : yield);
    if (yield == Yield::small_download) since.in_downloads += in_call;
  }

  void on(const Waited& wait) {
    if (wait.kind == Waited::Kind::timer && last) last->is_needed = true;
    if (!wait.blocks()) return;
    note(wait);
    if (wait.kind == Waited::Kind::copy) return;
    enforce_transfer_guard(*this, wait.stack, [&] {
      return wait.kind == Waited::Kind::free ? "a free that waits for the device" : "a wait for the device";
    });
  }

  void note(const Waited& wait) {
    const auto& [how, target, stack, call, is_emulated, awaited] = wait;
    Calls& calls = calls_at[stack];
    ++calls.all;
    if (std::exchange(has_missed_work, false) || model.alertness == Alertness::asleep) {
      ++calls.unweighed;
      if (model.alertness == Alertness::asleep) ++calls.asleep;
      launches_at_last = reporter.launches();
      if (Order::covers(*awaited, since.latest)) since = {};
      return;
    }
    const Seconds now = costs.program_time(call.end);
    // A second wait in a row adds nothing, and one for older work only keeps the queue short.
    if (since.latest.tick == 0) {
      if (last) last->ended = now;
      return;
    }
    close_last();
    const Work work = std::exchange(since, {});
    const bool follows_launch = std::exchange(launches_at_last, reporter.launches()) != reporter.launches();
    if (!Order::covers(*awaited, work.latest)) since = work;
    // A framework makes a blocking upload out of an asynchronous one and a wait.
    if (since.latest.tick != 0 || work.yield == Yield::anything || work.yield == Yield::pinned_upload ||
        work.last_yield == Yield::pageable_upload)
      return;
    // Nobody can drop a wait inside one of NVIDIA's libraries, but a call that fetches a result can be made less often.
    if (work.yield == Yield::small_download ? !follows_launch : stack->origin == Origin::vendor) return;

    const Stall kind = work.yield == Yield::small_download ? Stall::small_download
                       : how == Waited::Kind::free         ? Stall::free
                                                           : Stall::idle_wait;
    Site& site = sites[{stack, kind}];
    site.slept_until = model.slept_launches;
    if (site.span.calls == 0) site.slept_before = site.slept_until;
    site.span.note_call(*this, call.start, is_emulated);
    last = {&site, &calls, kind, work.latest.stream, work.mixes_streams, call.length() + work.in_downloads, now};
    host_activity::listen();
  }

  void resumed(Stamp work, Seconds in_call) {
    last->gap = std::max(costs.program_time(Clock::now()) - in_call - last->ended, Seconds{0});
    // The wait may be what puts two streams in order, or time the work, or tell someone that it is done.
    last->is_needed |= work.stream != last->stream || host_was_active();
  }

  bool host_was_active() {
    host_activity::listening = false;
    return host_activity::memory_is_shared || std::ranges::any_of(host_activity::callers, [&](const auto& slot) {
             const Address caller = slot.load(std::memory_order_relaxed);
             if (caller == 0) return false;
             const auto [known, is_new] = is_programs_call.try_emplace(caller);
             if (is_new) {
               const Module* module = stacks.intern({&caller, 1})->caller;
               known->second = module != nullptr && module->origin != Origin::vendor;
             }
             return known->second;
           });
  }

  void close_last() {
    const std::optional<Wait> wait = std::exchange(last, std::nullopt);
    if (!wait || !wait->gap) return;
    if (wait->kind != Stall::small_download && (wait->is_needed || since.mixes_streams)) return;
    Site& site = *wait->site;
    ++site.stalls;
    site.waited += wait->waited;
    // Without the wait, the host's next work and the device's last would have run side by side.
    site.lost += site.span.is_emulated ? kTypicalCall : std::min(wait->waited, *wait->gap);
  }

  void on(const WorkMissed&) {
    has_missed_work = true;
    if (const std::optional<Wait> wait = std::exchange(last, std::nullopt)) {
      --wait->site->span.calls;
      ++wait->calls->unweighed;
    }
  }

  void on(const FellAsleep&) { on(WorkMissed{}); }

  // Launches are counted by site only while the engine is awake, so all else must be too.
  bool is_on_every_step(const Site& site, const Calls& calls) const {
    const uint64_t launches = site.span.last_launch - site.span.first_launch - (site.slept_until - site.slept_before);
    return runs_every_step(site.span.calls + calls.unweighed - calls.asleep, launches, costs.launches());
  }

  void on(const AdviceWanted& wanted) {
    for (const auto& [key, site] : sites) {
      const auto& [stack, kind] = key;
      const SiteSpan& span = site.span;
      if (site.stalls == 0 || 10 * site.stalls < 9 * span.calls) continue;
      const auto& [message, fix] = kStallWords[static_cast<size_t>(kind)];
      const auto [all, unweighed, asleep] = calls_at[stack];
      const double scale = static_cast<double>(all) / static_cast<double>(all - unweighed);
      const auto stalls = static_cast<uint64_t>(std::llround(scale * static_cast<double>(site.stalls)));
      auto found = span.advise(*this, stack, {stalls, 0, scale * site.lost}, kWaitThreshold,
                               fmt::format(fmt::runtime(message), stalls), fix);
      if (!found || (kind == Stall::small_download && !is_on_every_step(site, calls_at[stack]))) continue;
      note_scaling(*found, all - unweighed, all);
      if (!span.is_emulated) {
        found->finding.notes.push_back(
            fmt::format("The waits took {}. The cost is the part that the host's next work could have overlapped.",
                        time_text(scale * site.waited.count())));
      }
      wanted.advice.push_back(std::move(*found));
    }
  }

  void on(const Forked&) {
    last.reset();
    sites.clear();
    calls_at.clear();
  }

  std::map<std::pair<const Stack*, Stall>, Site> sites;
  std::map<Address, bool> is_programs_call;
  Work since;
  std::optional<Wait> last;
  uint64_t launches_at_last = 0;
  SiteTable<Calls> calls_at;
  bool has_missed_work = false;
};

}  // namespace

template <>
CheckMaker make_check<"redundant-sync"_check> = listening<RedundantSync>;

}  // namespace gpucheck
