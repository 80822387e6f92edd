#include "engine/engine.hpp"

#include <array>
#include <chrono>
#include <tuple>
#include <utility>

#include "engine/checks/checker.hpp"
#include "engine/policy/allocations.hpp"
#include "engine/policy/copies.hpp"
#include "engine/policy/frees.hpp"
#include "engine/policy/launches.hpp"
#include "engine/policy/operations.hpp"
#include "engine/policy/products.hpp"
#include "engine/policy/sleep.hpp"
#include "engine/probes/unwritten.hpp"

namespace gpucheck {

struct Engine::Policies {
  explicit Policies(const Policy& shared) : policy(shared) {
    std::apply([&](auto&... each) { (policy.events.add(each), ...); },
               std::tie(summary, flights, tripwires, allocations, frees, streams, copies, operations, products,
                        launches, sleep, managed));
  }

  Policy policy;
  Summary summary{policy};
  Flights flights{policy};
  Tripwires tripwires{policy};
  Streams streams{policy, flights, summary};
  Allocations allocations{policy, streams};
  Frees frees{policy, streams, flights, tripwires};
  Copies copies{policy, streams, flights, summary};
  Operations operations{policy, streams};
  Products products{policy};
  ManagedPages managed{policy};
  Launches launches{policy, streams, flights, summary, managed};
  Sleep sleep{policy};
};

Engine::Core::Core(Engine& engine, AddressSpace& addresses)
    : model(addresses, engine.lock_free.tracked),
      costs(engine.reporter.sink(), engine.reporter, !engine.options.timeline.empty()),
      budgets(engine.options),
      probes(engine.tags, engine.lock_free.waits, engine.lock_free.pending_probes,
             [&engine]() -> Tally& { return engine.reporter.sink().tally(); }) {
  const Listener listener{engine.options,   engine.tags, engine.stacks, engine.reporter,
                          engine.lock_free, probes,      events};
  policies = std::make_unique<Policies>(Policy{listener, model, costs, budgets});
  // After the policies, so that checks find the model up to date.
  [&]<size_t... kRow>(std::index_sequence<kRow...>) {
    (...,
     checks.push_back(engine.options.wants(Check{kRow}) ? make_check<Check{kRow}>({listener, model, costs, Check{kRow}})
                                                        : nullptr));
  }
  (std::make_index_sequence<kChecks.size()>{});
}

Engine::Core::~Core() = default;

Engine::Engine(const Options& options, const Tags& tags, Sink& sink, AddressSpace& addresses)
    : options(options),
      tags(tags),
      stacks(options.stack_depth),
      reporter(sink),
      lock_free{options.trace == TraceMode::all},
      core_(*this, addresses) {}

void Engine::carry_out(Probes::Requests& requests) {
  const auto take = [&] {
    Probes::Request request = std::move(requests.front());
    requests.pop_front();
    return request;
  };
  if (!requests.empty()) open_managed();
  while (!requests.empty()) {
    Probes::Request request = take();
    if (request.execute) request.execute();
    if (!request.commit) continue;
    core_.with([&](Core& core) {
      for (;; request = take()) {
        core.probes.note_in(requests);
        request.commit();
        if (requests.empty() || requests.front().execute) return;
      }
    });
  }
}

bool Engine::launch(const Launch& launch, Launcher& launcher, const Stack* stack) {
  LaunchStep step(launch, launcher, stack);
  step.number = reporter.count(Counter::launches);
  run([&](Core& core) { core.policies->launches.plan(step); });

  // The trace is this thread's alone until it is committed.
  Trace* trace = step.trace.get();
  const bool traced = trace != nullptr && (trace->ticket = launcher.run_traced(trace->request));
  step.launched = traced || (step.keeps_patches ? launcher.run_light() : launcher.run());
  const bool is_partial = traced && trace->ticket->is_partial;
  if (is_partial) reporter.count(Counter::launches_traced_in_part);
  const bool scanned = is_partial || (step.launched && step.inputs == LaunchStep::Inputs::clean);
  reporter.count(traced && !is_partial ? Counter::launches_traced
                 : scanned             ? Counter::launches_scanned
                                       : Counter::launches_skipped);

  if (step.needs_commit) run([&](Core& core) { core.policies->launches.commit(step); });
  return step.launched;
}

CopyPlan Engine::plan_copy(const Copy& copy, const Stack* stack) {
  CopyPlan plan{copy, stack};
  const std::array sides{copy.to.extent, copy.from.extent};
  if (!copy.to.extent.empty()) run([&](Core& core) { core.policies->copies.plan(plan); }, {sides});
  return plan;
}

void Engine::copy_begins(CopyPlan& plan) {
  if (plan.copy.to.extent.empty()) return;
  run([&](Core& core) { core.policies->copies.begin(plan); }, CatchUp::on_no_buffer());
  if (plan.is_timed()) plan.call.start = Clock::now();
}

void Engine::copy_queued(CopyPlan& plan) {
  if (plan.copy.to.extent.empty()) return;
  if (plan.is_timed()) plan.call.end = Clock::now();
  if (plan.stopwatch) plan.stopwatch->stop();
  run([&](Core& core) { core.policies->copies.queued(plan); }, CatchUp::on_no_buffer());
}

void Engine::emulated_copy_ended(CopyPlan& plan) {
  plan.call.end = Clock::now();
  run([&](Core& core) { core.policies->copies.emulated_copy_ended(plan); });
}

void Engine::collect() {
  if (lock_free.pending_probes.load(std::memory_order_relaxed) != 0)
    run([](Core& core) { core.probes.pending.collect(); }, CatchUp::on_no_buffer());
}

void Engine::collect_all() {
  poll_until(WaitLimit::kLongest, std::chrono::microseconds(200), [this] {
    collect();
    return lock_free.pending_probes == 0;
  });
  // Another thread may still be reporting the last one.
  run([](const Core&) {});
}

std::optional<Allocation> Engine::try_find(Seconds limit, Address address, bool outer) {
  std::optional<Allocation> found;
  if (!lock_free.tracked.may_hold(address)) return found;
  try_run(
      limit,
      [&](const Core& core) {
        const AllocationMap& allocations = core.model.allocations;
        if (const AllocationPtr buffer = outer ? allocations.find_outer(address) : allocations.find(address))
          found = *buffer;
      },
      outer ? CatchUp::on_no_buffer() : CatchUp{});
  return found;
}

std::optional<Allocation> Engine::locate(Address address) {
  std::optional<Allocation> found;
  run([&](Core& core) {
    if (const AllocationPtr buffer = core.model.locate(address)) found = *buffer;
  });
  return found;
}

uint64_t Engine::unwritten_bytes(const Extent& extent, Queue queue) {
  constexpr std::chrono::minutes kLongestWait{10};  // the program itself has asked to wait
  const bool can_scan = look([&](const Model& model) {
    const AllocationPtr buffer = model.allocations.find(extent.address);
    return buffer && buffer->is_live() && queue.reaches(*buffer) && extent.end() <= buffer->end();
  });
  const Job job{Job::Kind::scan, 0, extent};
  const std::shared_ptr<ScanTicket> ticket = can_scan ? queue.backend->submit(queue.stream, {&job, 1}) : nullptr;
  return ticket && ticket->wait(kLongestWait) && holds_poison(ticket->result(0), extent)
             ? 4 * ticket->result(0).counts.found
             : 0;
}

bool Engine::affords(Budget::Turn& turn, Seconds cost) {
  return core_.with([&](Core& core) { return core.budgets.scans.allows(turn, cost); });
}

void Engine::before_fork() {
  core_.before_fork();
  lock_free.sleep.blocks.before_fork();
  stacks.mutex().lock();
  reporter.mutex().lock();
}

void Engine::after_fork() {
  reporter.mutex().unlock();
  stacks.mutex().unlock();
  lock_free.sleep.blocks.after_fork();
  core_.after_fork();
}

}  // namespace gpucheck
