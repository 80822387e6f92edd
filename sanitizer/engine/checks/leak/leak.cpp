#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "engine/checks/checker.hpp"
#include "engine/checks/leak/growth.hpp"
#include "engine/checks/leak/heap_leak.hpp"
#include "engine/checks/leak/pool_growth.hpp"

namespace gpucheck {
namespace {

// Two could be a double buffer.
constexpr size_t kMinAbandonedAtReset = 3;

std::vector<std::vector<AllocationPtr>> by_site(const std::vector<AllocationPtr>& live) {
  std::map<const Stack*, size_t> index_of_site;
  std::vector<std::vector<AllocationPtr>> sites;
  for (const AllocationPtr& buffer : live) {
    const size_t index = index_of_site.try_emplace(buffer->allocated_at, sites.size()).first->second;
    sites.resize(std::max(sites.size(), index + 1));
    sites[index].push_back(buffer);
  }
  return sites;
}

struct Leak : Checker {
  // On each buffer that the program itself must free.
  struct Owned {
    bool must_be_freed = false;
    bool is_in_cache = false;  // of a caching allocator, to which the program has given it back
    uint64_t allocated_tick = 0;
  };

  static bool is_left(const Allocation& buffer) {
    const Owned* owned = buffer.notes.find<Owned>();
    return buffer.is_live() && owned != nullptr && owned->must_be_freed && !owned->is_in_cache;
  }

  static void set_in_cache(const Allocation& buffer, bool is_in_cache) {
    if (Owned* owned = buffer.notes.find<Owned>()) owned->is_in_cache = is_in_cache;
  }

  Finding leak_of(const std::vector<AllocationPtr>& buffers, std::string_view what_happened) const {
    uint64_t bytes = 0;
    for (const AllocationPtr& buffer : buffers) bytes += buffer->bytes;
    Finding found = finding(buffers.front()->allocated_at,
                            fmt::format("{} in {} from here {}", count_of(bytes, "byte"),
                                        count_of(buffers.size(), "allocation"), what_happened),
                            "free each buffer when it is done with, or allocate it once and reuse it.");
    found.about(*buffers.front()).allocated_at = nullptr;
    found.occurrences = buffers.size();
    return found;
  }

  void on(const Allocated& allocated) {
    const Allocation& buffer = allocated.buffer;
    const Stack* site = buffer.allocated_at;
    const Allocator kind = buffer.allocator;
    if (site->origin != Origin::program ||
        !(is_cuda_heap(kind) || kind == Allocator::pinned || kind == Allocator::emulated))
      return;
    buffer.notes.get<Owned>() = {true, false, model.order.latest_tick()};
    // Asleep, the engine could not tell that they are no longer used.
    if (growth[site].looks_suspect()) events.publish(Alerted{});
    if (!growth[site].allocated(reporter.launches(), coarse_now())) return;
    auto live =
        model.allocations.outer([site](const Allocation& each) { return each.allocated_at == site && is_left(each); });
    if (Growth::are_abandoned(live))
      reporter.report(leak_of(live, "are live and no longer used, and more keep coming"));
  }

  void on(const Freed& freed) {
    if (freed.buffer.notes.take<Owned>().must_be_freed) growth[freed.buffer.allocated_at].freed();
  }

  // One mistake, one finding.
  void on(const FreeFailed& failed) {
    if (failed.buffer) failed.buffer->notes.take<Owned>();
  }

  // CUB's caching allocator is compiled into the program, so it is known by what it does: it makes an untimed event
  // right after each allocation, records it when the block comes back, and never waits for it.
  void on(const EventCall& call) {
    if (call.kind == EventCall::Kind::destroyed) return is_no_caches(EventHandle{call.handle});
    if (call.kind == EventCall::Kind::made_for_buffer) {
      if (const AllocationPtr buffer = model.allocations.find_outer(call.buffer)) cache_events[call.handle] = buffer;
    } else if (const auto known = cache_events.find(call.handle);
               known != cache_events.end() && call.kind == EventCall::Kind::recorded) {
      set_in_cache(*known->second, true);
    }
  }

  void is_no_caches(const Awaited& awaited) {
    const auto* event = std::get_if<EventHandle>(&awaited);
    if (const auto known = cache_events.extract(event != nullptr ? event->handle : nullptr))
      set_in_cache(*known.mapped(), false);
  }

  void on(const Waited& wait) {
    if (wait.blocks()) is_no_caches(wait.awaited);
  }

  void on(const StreamWaits& wait) { is_no_caches(wait.awaited); }

  void on(const BufferUsed& use) {
    if (use.is_certain) set_in_cache(use.buffer, false);
  }

  // A program may leave its buffers for a reset of the device to free, but not one more on every step.
  void on(const ContextEnding& end) {
    const auto tick_of = [](const AllocationPtr& buffer) { return buffer->notes.get<Owned>().allocated_tick; };
    for (auto& buffers : by_site(model.allocations.outer(
             [&](const Allocation& each) { return each.backend == &end.device && is_left(each); }))) {
      std::ranges::sort(buffers, {}, tick_of);
      // Each was used on its own step, and never after the next had been allocated.
      size_t abandoned = 0;
      for (size_t i = 0; i + 1 < buffers.size(); ++i) {
        const uint64_t used = buffers[i]->last_use_tick();
        if (used != 0 && used <= tick_of(buffers[i + 1]) && buffers[i]->used_launch <= buffers[i + 1]->allocated_launch)
          ++abandoned;
      }
      if (abandoned + 1 < kMinAbandonedAtReset || 2 * abandoned < buffers.size()) continue;
      Finding& found = ended_by_reset.emplace_back(leak_of(buffers, "piled up until the device was reset"));
      found.notes.emplace_back("The reset freed them, but a longer run would have needed ever more memory.");
    }
  }

  void on(const ProgramEnds& end) {
    // A program that gives up does not tidy up, and its leaks would bury the reason.
    if (end.status != 0) {
      if (end.has_summary) reporter.note("Leaks were not looked for, since the program failed.");
      return;
    }
    for (Finding& found : std::exchange(ended_by_reset, {})) reporter.report(std::move(found));
    for (const auto& buffers : by_site(model.allocations.outer(is_left))) {
      Finding found = leak_of(buffers, "were never freed");
      // CUDA shuts down before the destructors of early statics run, and the frees that they make never reach us.
      if (std::ranges::all_of(buffers, [&](const AllocationPtr& buffer) { return end.is_held_by_static(*buffer); })) {
        found.severity = Severity::advice;
        found.notes.emplace_back("A static variable still points to the memory, so it may be meant to last.");
      }
      reporter.report(std::move(found));
    }
  }

  void on(const Forked&) {
    for (const AllocationPtr& buffer : model.allocations.outer(&Allocation::is_live)) buffer->notes.take<Owned>();
    ended_by_reset.clear();
  }

  SiteTable<Growth> growth;
  std::unordered_map<const void*, AllocationPtr> cache_events;
  std::vector<Finding> ended_by_reset;
};

}  // namespace

template <>
CheckMaker make_check<"leak"_check> = listening_in_turn<Leak, PoolGrowth, HeapLeak>;

}  // namespace gpucheck
