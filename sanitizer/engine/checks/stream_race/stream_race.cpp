#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <unordered_map>

#include "engine/checks/checker.hpp"
#include "engine/checks/stream_race/branch_races.hpp"
#include "engine/checks/stream_race/wording.hpp"

namespace gpucheck {
namespace {

// Work on two streams that shares a buffer with no order is a suspicion. It is a race once one byte is known that both
// touch, so a suspicion earns its kernels a trace.
class StreamRace : Checker {
 public:
  explicit StreamRace(const Checker& checker) : Checker(checker) {}

  void on(Launching& launching) {
    note_flags(launching);
    const auto work = work_at(launching.work, Kind::kernel, launching.stack, launching.launch.queue);
    work->symbol = launching.launch.name;
    work->launch = launching.number;

    Spots spots{};
    for (const Launching::Side& side : launching.sides) {
      if (!side.is_used) continue;
      StreamAccess access{work, key_of(launching.exact_shape, side), true, side.may_write};
      if (const auto known = expected_.find(side.role);
          known != expected_.end() && known->second.key == access.key && known->second.traced) {
        access.traced = known->second.traced;
        access.evidence = Evidence::expected;
      }
      add(*side.buffer, std::move(access), &spots);
    }

    if (const auto owed = traces_owed_.find(launching.stack); owed != traces_owed_.end() && launching.can_trace) {
      if (--owed->second == 0) traces_owed_.erase(owed);
      launching.wants_trace = !launching.is_traced && (free_traces_ > 0 || launching.has_earned_a_trace);
      free_traces_ -= launching.wants_trace ? 1 : 0;
    }
    if (launching.is_traced || launching.wants_trace)
      launching.notes.get<Tracing>() = {
          work, spots, launching.exact_shape, {launching.sides.begin(), launching.sides.end()}};
  }

  void on(const TraceBegins& trace) {
    trace.request.records_footprints = true;
    trace.request.spots = trace.notes.get<Tracing>().spots;
    ++traces_under_way_;
  }

  void on(const TraceEnded& ended) {
    const Tracing tracing = ended.notes.take<Tracing>();
    for (const Footprint& footprint : ended.footprints) {
      if (!footprint.is_of_one_grid()) learn(*ended.buffers[footprint.region()], tracing, footprint);
    }
    --traces_under_way_;
  }

  void on(const CopyQueued& queued) {
    const CopyPlan& plan = queued.plan;
    if (plan.to.space() == Space::pinned && !plan.is_download()) hidden_.may_signal(plan.stamp);
    if (joins_devices(plan)) return hidden_.wait_was_missed();
    if (plan.faulty || !model.streams_can_race()) return;
    const bool lands_later = plan.lands.tick != 0;
    // As cuFFT sets up its tables. The program has no say in it.
    if (lands_later && plan.stack->origin == Origin::vendor && !is_programs(*plan.to.allocation)) return;
    const Kind kind = plan.copy.is_memset  ? Kind::memset
                      : lands_later        ? Kind::blocking_upload
                      : plan.is_upload()   ? Kind::upload
                      : plan.is_download() ? Kind::download
                                           : Kind::copy;
    const auto work = work_at(lands_later ? plan.lands : plan.stamp, kind, plan.stack, plan.copy.queue);
    // Those on the host are async-race's.
    if (CopyPlan::is_on_device(plan.copy.from, plan.from) && plan.from.allocation)
      add_declared(*plan.from.allocation, work, plan.copy.from.extent, true, false);
    if (CopyPlan::is_on_device(plan.copy.to, plan.to) && plan.to.allocation)
      add_declared(*plan.to.allocation, work, plan.copy.to.extent, false, true);
  }

  void on(const Operation& operation) {
    if (operation.stamp.tick == 0 || operation.outcome == Operation::Outcome::faulty || !model.streams_can_race())
      return;
    const auto work =
        work_at(operation.stamp, operation.is_blas ? Kind::product : Kind::declared, operation.stack, operation.queue);
    work->name = operation.name;
    ++work->launch;
    for (const Operand& operand : operation.operands) {
      if (!operand.is_certain || !(operand.reads || operand.writes)) continue;
      if (const AllocationPtr buffer = model.allocations.find(operand.extent.address))
        add_declared(*buffer, work, operand.extent.simplified(), operand.reads, operand.writes);
    }
  }

  void on(const HostWork& work) {
    hidden_.may_wait(work.stamp);
    // `Order` is told when a host function runs, but not of a semaphore or a graph's host node.
    if (work.kind != HostWork::Kind::host_function) hidden_.may_signal(work.stamp);
  }

  // Its copies are told after its kernels, but may come before the one that signals.
  void on(const GraphLaunched& graph) {
    if (signalling_graphs_.erase(graph.stack) != 0 || graph.may_signal) hidden_.may_signal(graph.end);
  }

  // PyTorch sets up its random numbers on the stream just before, and never waits for that.
  void on(const CaptureBegins& capture) {
    if (capture.stack->origin != Origin::program) hidden_.may_signal(capture.earlier_work);
  }

  void on(const WorkMissed&) { hidden_.work_was_missed(); }
  void on(const Forked&) { pairs_.clear(); }

  void on(const ProgramEnds&) {
    uint64_t open = 0;
    for (const auto& [sites, pair] : pairs_) {
      if (pair.doubt) reporter.release(*pair.doubt);
      open += pair.was_settled || pair.doubt ? 0 : 1;
    }
    if (open == 0) return;
    reporter.note(fmt::format("Races between streams were not ruled out for {} that share a buffer, since a launch was "
                              "not traced or may wait for a flag.",
                              open == 1 ? "1 pair of calls" : fmt::format("{} pairs of calls", open)),
                  options.names(check));
  }

 private:
  using Kind = StreamWork::Kind;
  using Evidence = StreamAccess::Evidence;

  // Of one buffer. A race with an older access is nearly always one with a later access too.
  static constexpr size_t kMaxHistory = 16;
  // A suspicion's traces need no budget until there have been this many.
  static constexpr int kFreeTraces = 128;
  // So that two turns of a loop, or two streams of one turn, are both seen.
  static constexpr int kTracesInARow = 2;

  struct History : std::vector<StreamAccess> {};

  struct Tracing {
    std::shared_ptr<const StreamWork> work;
    Spots spots;
    uint64_t exact_shape;
    std::vector<Launching::Side> sides;
  };

  struct Expected {
    uint64_t key;
    std::shared_ptr<const TracedBytes> traced;  // null once the same arguments have led to other bytes
  };

  // Two call sites, in either order.
  struct Pair {
    uint64_t suspicions = 0;
    bool was_settled = false;     // the bytes of both have been seen together
    std::optional<size_t> doubt;  // a warning that is held until then
    std::optional<Finding> race;
  };

  std::shared_ptr<StreamWork> work_at(Stamp stamp, Kind kind, const Stack* stack, Queue queue) {
    if (const uint64_t untold = lock_free.untold_waits; std::exchange(untold_waits_, untold) != untold)
      hidden_.wait_was_missed();
    return std::make_shared<StreamWork>(StreamWork{kind, hidden_.position_of(stamp), stack, "", "", queue.stream,
                                                   model.order.kind_of(stamp), reporter.launches()});
  }

  static bool is_programs(const Allocation& buffer) {
    return buffer.allocated_at != nullptr && buffer.allocated_at->origin != Origin::vendor;
  }

  // On the default stream, such a copy is in order with all work of both devices.
  bool joins_devices(const CopyPlan& plan) const {
    const auto is_elsewhere = [&](const Place& place) {
      return place.space() == Space::device && !plan.copy.queue.reaches(*place.allocation);
    };
    return (is_elsewhere(plan.to) || is_elsewhere(plan.from)) &&
           (plan.copy.blocking || model.order.kind_of(plan.stamp) == StreamKind::legacy);
  }

  void note_flags(const Launching& launching) {
    const auto is_pinned = [](const Launching::Side& side) {
      return side.is_used && side.buffer->space == Space::pinned;
    };
    if (launching.flags.may_wait) hidden_.may_wait(launching.work);
    if (launching.flags.may_signal ||
        (!launching.stack->is_stock() && std::ranges::any_of(launching.sides, is_pinned))) {
      hidden_.may_signal(launching.work);
      if (launching.launch.is_graph) signalling_graphs_.insert(launching.stack);
    }
  }

  static uint64_t key_of(uint64_t exact_shape, const Launching::Side& side) {
    return mix(mix(mix(exact_shape, side.role), side.buffer->bytes), side.pointer - side.buffer->address);
  }

  void add_declared(const Allocation& buffer, std::shared_ptr<const StreamWork> work, Extent extent, bool reads,
                    bool writes) {
    if (extent.empty()) return;
    extent.address -= buffer.address;
    const uint64_t key = mix(mix(mix(address_of(work->stack), extent.address), extent.end()), writes ? 1 : 0);
    add(buffer, {std::move(work), key, reads, writes, Evidence::certain, extent});
  }

  void learn(const Allocation& buffer, const Tracing& tracing, const Footprint& footprint) {
    const auto traced = std::make_shared<TracedBytes>(footprint, buffer.bytes);
    traced->spots = tracing.spots;
    for (Address& spot : traced->spots.addresses) spot -= buffer.address;
    const auto touches = [&](Touch touch) { return !KnownBytes(*traced, touch).span().empty(); };
    StreamAccess access{tracing.work,      0,  true,  touches(Touch::write) || touches(Touch::atomic),
                        Evidence::certain, {}, traced};

    // With two pointers into one buffer, there is no telling which bytes go with which.
    const auto leads_here = [&](const Launching::Side& side) { return side.buffer == &buffer; };
    if (std::ranges::count_if(tracing.sides, leads_here) == 1) {
      const Launching::Side& side = *std::ranges::find_if(tracing.sides, leads_here);
      access.key = key_of(tracing.exact_shape, side);
      if (side.role != 0) expect(side.role, {access.key, traced}, tracing.work->stack);
    }

    if (History* history = buffer.notes.find<History>())
      std::erase_if(*history, [&](const StreamAccess& guess) { return guess.work == tracing.work; });
    add(buffer, std::move(access));
  }

  // A kernel whose addresses come from data, as at a cursor, is known only by its own trace.
  void expect(uint64_t role, Expected next, const Stack* site) {
    const auto [known, is_new] = expected_.try_emplace(role, next);
    Expected& last = known->second;
    if (is_new || (last.key == next.key && !last.traced)) return;
    const auto has_moved = [&](Touch touch) {
      const Extent before = KnownBytes(*last.traced, touch).span(), now = KnownBytes(*next.traced, touch).span();
      return before.address != now.address || before.end() != now.end();
    };
    if (last.key == next.key && std::ranges::any_of(std::array{Touch::read, Touch::write, Touch::atomic}, has_moved)) {
      next.traced = nullptr;
      for (auto& [sites, pair] : pairs_) {
        if (pair.doubt && (sites.first == site->number || sites.second == site->number))
          reporter.withdraw(*std::exchange(pair.doubt, {}));
      }
    }
    last = std::move(next);
  }

  // `spots` gets the bytes that a trace of this access should look for.
  void add(const Allocation& buffer, StreamAccess access, Spots* spots = nullptr) {
    if (!buffer.is_checked || buffer.is_shared) return;
    History& history = buffer.notes.get<History>();
    const Position& position = access.work->position;
    StreamAccess* needless = nullptr;
    for (StreamAccess& other : history) {
      const Stamp stamp = other.work->position.stamp;
      const bool is_beside = stamp.stream != position.stamp.stream;
      if (is_beside && (other.may_write || access.may_write) && !position.is_in_order_with(other.work->position)) {
        const bool is_later = stamp.tick < position.stamp.tick;
        compare(buffer, is_later ? other : access, is_later ? access : other);
        if (spots != nullptr) add_spots(*spots, buffer, other);
      }
      const bool is_repeated = !is_beside && other.key == access.key && other.evidence <= access.evidence;
      if (needless == nullptr && (is_repeated || model.order.is_awaited(stamp))) needless = &other;
    }
    // A trace may yet show that earlier work has met it.
    if (traces_under_way_ != 0) needless = nullptr;
    if (needless == nullptr && history.size() == kMaxHistory)
      needless =
          &*std::ranges::min_element(history, {}, [](const auto& each) { return each.work->position.stamp.tick; });
    (needless != nullptr ? *needless : history.emplace_back()) = std::move(access);
  }

  // Parts that overlap by less than a stretch show it at their ends.
  static void add_spots(Spots& spots, const Allocation& buffer, const StreamAccess& other) {
    for (const Touch touch : {Touch::write, Touch::read, Touch::atomic}) {
      const Extent span = other.bytes(touch).span();
      if (span.empty()) continue;
      for (const uint64_t offset : {span.address, span.end() - 1}) {
        const Address spot = buffer.address + offset;
        if (spots.count < Spots::kMax && std::count(spots.addresses, spots.addresses + spots.count, spot) == 0)
          spots.addresses[spots.count++] = spot;
      }
    }
  }

  void compare(const Allocation& buffer, const StreamAccess& first, const StreamAccess& second) {
    const Stack *one = first.work->stack, *other = second.work->stack;
    if (are_one_vendor_call(one, other)) return;
    Pair& pair = pairs_[std::minmax(one->number, other->number)];
    if (first.work->position.may_be_in_order_with(second.work->position)) return;

    const bool is_certain = std::min(first.evidence, second.evidence) == Evidence::certain;
    if (!is_certain && !pair.race && std::has_single_bit(++pair.suspicions)) {
      for (const StreamWork* work : {first.work.get(), second.work.get()}) {
        if (work->kind == Kind::kernel) traces_owed_[work->stack] = kTracesInARow;
      }
    }
    if (!is_certain && (pair.was_settled || pair.doubt)) return;
    const std::optional<Clash> clash = clash_of(first, second);
    if (!is_certain) {
      if (clash) pair.doubt = reporter.hold(stream_race_finding(buffer, first, second, *clash));
      return;
    }
    pair.was_settled = true;
    if (const std::optional<size_t> doubt = std::exchange(pair.doubt, {})) reporter.withdraw(*doubt);
    if (!clash) return;
    // One missing wait is one finding, however many buffers it concerns.
    if (!pair.race) pair.race = stream_race_finding(buffer, first, second, *clash);
    reporter.report(*pair.race);
  }

  HiddenOrder hidden_{model.order};
  std::set<const Stack*> signalling_graphs_;  // whose launch is under way
  uint64_t untold_waits_ = 0;
  int traces_under_way_ = 0;
  int free_traces_ = kFreeTraces;
  std::map<std::pair<uint32_t, uint32_t>, Pair> pairs_;
  std::unordered_map<const Stack*, int> traces_owed_;
  std::unordered_map<uint64_t, Expected> expected_;  // by role
};

}  // namespace

// In this order, since the first decides whether a launch is traced.
template <>
CheckMaker make_check<"stream-race"_check> = listening_in_turn<StreamRace, BranchRaces>;

}  // namespace gpucheck
