#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/guarded.hpp"
#include "engine/events/listener.hpp"
#include "engine/policy/budget.hpp"
#include "engine/policy/trial_runs.hpp"
#include "engine/probes/launch.hpp"

namespace gpucheck {

// Turns what a program does into findings. It knows nothing of CUDA, of hooks or of files. Thread-safe.
class Engine {
 public:
  Engine(const Options& options, const Tags& tags, Sink& sink, AddressSpace& addresses);

  // Returns the event, with its answers, once every probe that it led to has been queued.
  template <class Event>
  Event&& tell(Event&& event) {
    using Bufferless = boost::mp11::mp_list<Waited, StreamWaits, Heartbeat, GraphLaunched>;
    constexpr bool kIsBufferless = boost::mp11::mp_contains<Bufferless, std::remove_cvref_t<Event>>::value;
    run([&](Core& core) { core.events.publish(event); }, kIsBufferless ? CatchUp::on_no_buffer() : CatchUp{});
    return std::forward<Event>(event);
  }

  // For a thread that the lock's holder may be waiting for. If the time runs out, the call counts as unchecked.
  bool try_tell(Seconds limit, auto&& event) {
    return try_run(limit, [&](Core& core) { core.events.publish(event); });
  }

  // Cheap enough for every call that succeeds.
  void succeeded(Aftermath aftermath) {
    if (lock_free.awaits_recovery) tell(aftermath);
  }

  // Call it before anything that may give the device work.
  void open_managed() {
    if (lock_free.is_managed_closed) core_.with([](Core& core) { core.events.publish(ManagedOpens{}); });
  }

  // Makes the launch, one way or the other. False if it failed.
  bool launch(const Launch& launch, Launcher& launcher, const Stack* stack);

  // Checks the two sides. It queues nothing, so it also serves for the copies of a graph.
  CopyPlan plan_copy(const Copy& copy, const Stack* stack);

  // Call these around the copy; a graph calls both after it, as poison that is there then was there before.
  void copy_begins(CopyPlan& plan);
  void copy_queued(CopyPlan& plan);

  // On an emulated device `copy_queued` comes before the bytes move, and this after.
  void emulated_copy_ended(CopyPlan& plan);

  // Reads the answers of the scans and traces that have finished.
  void collect();
  void try_collect(Seconds limit) {
    try_run(limit, [](Core& core) { core.probes.pending.collect(); });
  }

  // Also waits, within the limit, for those that have not.
  void collect_all();

  // Gives what `read` makes of the model.
  auto look(auto&& read) {
    Probes::Requests none;
    return core_.with([&](Core& core) { return enter(core, none), read(std::as_const(core.model)); });
  }

  // The same for the driver's own allocations. Sleep misses none of them, so the pools' blocks need no replay.
  auto look_at_outer(auto&& read) {
    return core_.with([&](const Core& core) {
      return read([&](Address address) { return core.model.allocations.find_outer(address); });
    });
  }

  // What is on record at `address`, or nothing, also if the lock stayed busy for `limit`.
  std::optional<Allocation> try_find(Seconds limit, Address address, bool outer);

  // The same, but it also asks the driver.
  std::optional<Allocation> locate(Address address);

  // Waits for the queue.
  uint64_t unwritten_bytes(const Extent& extent, Queue queue);

  // Whether the budget pays for upkeep that a hook can do without.
  bool affords(Budget::Turn& turn, Seconds cost);

  void before_fork();
  void after_fork();

  const Options options;
  const Tags tags;
  StackTable stacks;
  Reporter reporter;
  LockFree lock_free;
  TrialRuns trials;

 protected:
  struct Policies;

  struct Core {
    Core(Engine& engine, AddressSpace& addresses);
    ~Core();

    Model model;
    CostTable costs;
    Budgets budgets;
    Probes probes;
    Events events;
    std::unique_ptr<Policies> policies;
    std::vector<std::shared_ptr<void>> checks;
  };

  // Plans under the lock, and then executes and commits each probe that the plan asked for.
  void run(auto&& plan, CatchUp catch_up = {}) {
    Probes::Requests requests;
    core_.with([&](Core& core) { enter(core, requests, catch_up), plan(core); });
    if (!requests.empty()) carry_out(requests);
  }

 private:
  void enter(Core& core, Probes::Requests& requests, CatchUp catch_up = {}) {
    core.probes.note_in(requests);
    if (lock_free.sleep.needs_catch_up) core.events.publish(catch_up);
  }

  bool try_run(Seconds limit, auto&& plan, CatchUp catch_up = {}) {
    Probes::Requests requests;
    const bool has_run = core_.try_with(limit, [&](Core& core) { enter(core, requests, catch_up), plan(core); });
    if (!has_run) reporter.count(Counter::calls_unchecked);
    carry_out(requests);
    return has_run;
  }
  void carry_out(Probes::Requests& requests);

  Guarded<Core> core_;
};

}  // namespace gpucheck
