#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/host_activity.hpp"
#include "engine/checks/advice.hpp"
#include "engine/checks/redundant_sync/wait_price.hpp"
#include "protocol/known_libraries.hpp"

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

constexpr Seconds kProfileLockLimit{0.1};  // a forked child may find it locked for good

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
    uint64_t weighed = 0;
    uint64_t stalls = 0;
    uint64_t priced = 0;  // of those; not the ones around which code was new
    WaitPrice price;
    uint64_t slept_before = 0;  // launches, at its first call and its last
    uint64_t slept_until = 0;
  };
  // A wait can be weighed only if the work on both sides of it was seen.
  struct Calls {
    uint64_t all = 0;
    uint64_t unweighed = 0;
    uint64_t asleep = 0;  // of those
    uint64_t launches_at_last = 0;
    const void* line = nullptr;
  };
  struct Work {
    Stamp latest;
    bool mixes_streams = false;
    Yield yield = Yield::nothing;
    Yield last_yield = Yield::nothing;
    Seconds in_downloads{0};
  };
  struct Wait {
    const Stack* stack;
    Site* site;
    Stall kind;
    Seconds length;
  };
  // Waits with no work between them. They are weighed at the next one, once it is known what the host did with them.
  struct Pause {
    boost::container::small_vector<Wait, 2> waits;
    uint32_t stream;
    bool is_needed;
    size_t known_stacks;
    Seconds ended;
    std::optional<Seconds> gap;  // until the device was given more work
  };
  struct Verdict {
    const Stack* stack;
    const Site* site;
    Stall kind;
    uint64_t stalls;
    WaitPrice price;
    Seconds cost;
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
      calls.launches_at_last = reporter.launches();
      if (Order::covers(*awaited, since.latest)) since = {};
      return;
    }
    const Seconds now = costs.program_time(call.end);
    if (since.latest.tick == 0) {
      if (last && is_of_its_own(wait))
        add_to_pause(wait, how == Waited::Kind::free ? Stall::free : Stall::idle_wait, call.length());
      if (last) last->ended = now;
      return;
    }
    close_last(now - call.length() - since.in_downloads);
    const Seconds carried = std::exchange(unspent, {});
    const Work work = std::exchange(since, {});
    const bool follows_launch = std::exchange(calls.launches_at_last, reporter.launches()) != reporter.launches();
    // A wait for older work only keeps the queue short.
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
    last = {{}, work.latest.stream, work.mixes_streams, stacks.size(), now};
    unspent = carried;
    add_to_pause(wait, kind, call.length() + work.in_downloads);
    host_activity::listen();
  }

  // For a wait straight after another, whose place it would take. A library follows its own downloads with one.
  bool is_of_its_own(const Waited& wait) {
    constexpr size_t kMaxWaitsInPause = 8;
    const Wait& before = last->waits.back();
    if (wait.kind == Waited::Kind::copy || wait.stack->origin == Origin::vendor || model.order.has_many_streams() ||
        last->waits.size() == kMaxWaitsInPause) {
      return false;
    }
    const void* line = line_of(wait.stack);
    return line != line_of(before.stack) && (line != wait.stack || before.kind != Stall::small_download);
  }

  const void* line_of(const Stack* stack) {
    const void*& line = calls_at[stack].line;
    return line != nullptr ? line : line = users_line(*stack);
  }

  void add_to_pause(const Waited& wait, Stall kind, Seconds length) {
    Site& site = sites[{wait.stack, kind}];
    site.slept_until = model.slept_launches;
    if (site.span.calls == 0) site.slept_before = site.slept_until;
    site.span.note_call(*this, wait.call.start, wait.is_emulated);
    last->waits.push_back({wait.stack, &site, kind, length});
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
               known->second = module != nullptr && !keeps_time_for_itself(*module);
             }
             return known->second;
           });
  }

  // A script reads clocks through its interpreter. PyTorch times each of its waits with the C++ library's.
  bool keeps_time_for_itself(const Module& module) const {
    return module.origin == Origin::vendor || (stacks.has_interpreter() && known::is(known::cxx_library, module.path));
  }

  void close_last(Seconds next_wait_began) {
    const std::optional<Pause> pause = std::exchange(last, std::nullopt);
    if (!pause || !pause->gap) return;
    const auto is_stall = [&](const Wait& wait) {
      return wait.kind == Stall::small_download || !(pause->is_needed || since.mixes_streams);
    };
    Seconds waited{0};
    for (const Wait& wait : pause->waits) waited += wait.length;
    // With the wait before gone too, the device would be that much further behind.
    const Seconds backlog = std::exchange(unspent, {}) + waited;
    const WaitPrice price{std::min(backlog, *pause->gap),
                          std::min(backlog, std::max(next_wait_began - pause->ended, *pause->gap))};
    const bool is_steady = pause->known_stacks == stacks.size();
    if (is_steady && std::ranges::all_of(pause->waits, is_stall)) unspent = backlog - price.most;
    for (const Wait& wait : pause->waits) {
      Site& site = *wait.site;
      ++site.weighed;
      if (!is_stall(wait)) continue;
      ++site.stalls;
      if (!is_steady || site.span.is_emulated || waited == Seconds{0}) continue;
      ++site.priced;
      site.price += price * (wait.length / waited);
    }
  }

  void on(const WorkMissed&) {
    has_missed_work = true;
    unspent = {};
    if (!last) return;
    for (const Wait& wait : last->waits) {
      --wait.site->span.calls;
      ++calls_at[wait.stack].unweighed;
    }
    last.reset();
  }

  void on(const FellAsleep&) { on(WorkMissed{}); }

  // Launches are counted by site only while the engine is awake, so all else must be too.
  bool is_on_every_step(const Site& site, const Calls& calls) const {
    const uint64_t launches = site.span.last_launch - site.span.first_launch - (site.slept_until - site.slept_before);
    return runs_every_step(site.span.calls + calls.unweighed - calls.asleep, launches, costs.launches());
  }

  std::vector<Verdict> needless_waits() {
    std::vector<Verdict> verdicts;
    for (const auto& [key, site] : sites) {
      const auto& [stack, kind] = key;
      const Calls& calls = calls_at[stack];
      if (site.stalls == 0 || 10 * site.stalls < 9 * site.weighed) continue;
      if (kind == Stall::small_download && !is_on_every_step(site, calls)) continue;
      const auto share = [](uint64_t part, uint64_t whole) {
        return static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1));
      };
      const auto stalls =
          static_cast<uint64_t>(std::llround(static_cast<double>(site.span.calls) * share(site.stalls, site.weighed) *
                                             share(calls.all, calls.all - calls.unweighed)));
      verdicts.push_back({stack, &site, kind, stalls, site.price * share(stalls, site.priced)});
    }
    return verdicts;
  }

  // The waits of one loop compete for the same idle time.
  void put_price_on(std::vector<Verdict>& verdicts) const {
    LoopProfile::Result loops;
    if (!verdicts.empty())
      lock_free.loops.try_with(kProfileLockLimit, [&](const LoopProfile& profile) { loops = profile.result(); });
    const double idle_share = loops.loop() > Seconds{0} ? loops.idle / loops.loop() : 0;
    for (Verdict& verdict : verdicts) {
      WaitPrice together;
      for (const Verdict& other : verdicts) {
        if (other.site->span.overlaps(verdict.site->span)) together += other.price;
      }
      // The call itself, and the device's start from rest, are in neither bound.
      verdict.cost =
          verdict.price.at(together.reach(idle_share * verdict.site->span.loop())) + verdict.stalls * kTypicalCall;
    }
  }

  void on(const AdviceWanted& wanted) {
    std::vector<Verdict> verdicts = needless_waits();
    put_price_on(verdicts);
    for (const auto& [stack, site, kind, stalls, price, cost] : verdicts) {
      Seconds beside{0};
      for (const Verdict& other : verdicts) {
        if (other.site != site && other.site->span.overlaps(site->span)) beside += other.cost;
      }
      const auto& [message, fix] = kStallWords[static_cast<size_t>(kind)];
      auto found = site->span.advise(*this, stack, {stalls, 0, cost}, kWaitThreshold,
                                     fmt::format(fmt::runtime(message), stalls), fix, beside);
      if (!found) continue;
      if (beside > Seconds{0})
        found->finding.notes.emplace_back(
            "Its loop has other such waits. Their costs add up, and are saved once all are gone.");
      note_scaling(*found, calls_at[stack].all - calls_at[stack].unweighed, calls_at[stack].all);
      wanted.advice.push_back(std::move(*found));
    }
  }

  void on(const Forked&) {
    last.reset();
    sites.clear();
    unspent = {};
    calls_at.clear();
  }

  std::map<std::pair<const Stack*, Stall>, Site> sites;
  std::map<Address, bool> is_programs_call;
  Work since;
  std::optional<Pause> last;
  Seconds unspent{0};  // of the waits so far, by the host's work since
  SiteTable<Calls> calls_at;
  bool has_missed_work = false;
};

}  // namespace

template <>
CheckMaker make_check<"redundant-sync"_check> = listening<RedundantSync>;

}  // namespace gpucheck
