#include "engine/policy/traces.hpp"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "engine/base/known_kernels.hpp"
#include "engine/policy/inside_faults.hpp"
#include "engine/policy/trace_faults.hpp"
#include "engine/probes/unwritten.hpp"

namespace gpucheck {
namespace {

// Each repeat looks at all of them.
constexpr size_t kMaxReached = 64;
// A launch of so few accesses, counted by warps, is microseconds slower with patches.
constexpr uint64_t kMaxLightAccesses = 20000;
// Beside the calls to the driver: making and reading the tables, and their two copies.
constexpr Seconds kLightTraceCost{40e-6};
// Most traces end within this, and their findings then come before the program's next line runs.
constexpr Seconds kPromptWait{0.02};

TraceRegion region_of(const Allocation& buffer) {
  const uint32_t flags = !buffer.is_live()                   ? TraceRegion::kFreed
                         : buffer.contents.may_hold_poison() ? TraceRegion::kMayHoldPoison
                                                             : 0;

  return {buffer.address,
          buffer.end(),
          buffer.red_zone_end(),
          0,
          TraceRegion::chunk_shift_for(buffer.bytes),
          flags | (buffer.contents.cast.mask != 0 ? TraceRegion::kCountsWrites : 0),
          0,
          0,
          buffer.contents.cast};
}

bool is_tensor_map(const LaunchOperand& operand) {
  return !operand.is_whole_argument && operand.pointer == operand.buffer->tensor_map.address;
}

// A word of a struct may be a leftover, whose memory is not there in this stream's order.
bool is_surely_there(const LaunchOperand& operand) {
  return operand.is_whole_argument || operand.buffer->allocator == Allocator::plain;
}

bool is_partly_written(const LaunchStep& step, const LaunchOperand& operand) {
  const Allocation& buffer = *operand.buffer;
  return buffer.is_live() && buffer.contents.may_hold_poison() && !buffer.contents.is_fresh() &&
         step.launch.queue.reaches(buffer);
}

// A sample that reads a fresh buffer meets its poison by itself, unless the kernel writes before it reads.
void mark_what_needs_all_blocks(const Trace& trace, std::span<TraceRegion> regions) {
  for (size_t i = 0; i < regions.size(); ++i) {
    const AllocationPtr& buffer = trace.buffers[i];
    const bool has_poison = (regions[i].flags & TraceRegion::kMayHoldPoison) != 0;
    if (has_poison && !trace.was_fresh[i]) regions[i].flags |= TraceRegion::kNeedsAllBlocksIfRead;
    const auto is_given = [&](const LaunchOperand& operand) {
      return operand.buffer == buffer && (operand.is_whole_argument || !trace.stack->is_stock());
    };
    if ((has_poison || !buffer->is_live()) && std::ranges::any_of(trace.operands, is_given))
      regions[i].flags |= TraceRegion::kNeedsAllBlocksIfUntouched;
  }
}

// Ready when a trace is, or once it has run for so long that it may never end.
class Overdue : public Ticket {
 public:
  explicit Overdue(std::shared_ptr<Ticket> trace) : trace_(std::move(trace)) {}
  bool ready() const override { return trace_->ready() || Clock::now() - started_ > WaitLimit::kLongest; }
  bool wait(Seconds /*limit*/) override { return ready(); }

 private:
  std::shared_ptr<Ticket> trace_;
  Clock::time_point started_ = Clock::now();
};

}  // namespace

void Traces::plan(LaunchStep& step) {
  step.own_time.emplace();
  const Launch& launch = step.launch;
  Trace& trace = *(step.trace = std::make_shared<Trace>(step.stack, step.number, step.stamp, step.plan));
  trace.library_kernel = step.stack->origin != Origin::program || is_header_library_kernel(launch.name);
  trace.device = launch.queue.backend;
  trace.device_reads_pageable = launch.queue.backend->reads_pageable_memory();
  trace.reason = step.reason;
  trace.notes = step.notes;
  trace.exact_shape = step.shape.exact;
  TraceRequest& request = trace.request;
  request.counts_work = !lock_free.traces_all;
  request.is_light = step.keeps_patches;
  request.is_cast = trace.library_kernel && kind_of_kernel(launch.name) == KernelKind::cast;
  trace.operands.assign(step.shape.operands.begin(), step.shape.operands.end());
  trace.capture_sites = step.launcher.capture_sites();

  // Poison in single lanes is either padding or a fault, and only the stores to shared and local memory tell which.
  if (!trace.library_kernel && step.launcher.can_stage())
    want_patch_if(step, is_surely_there, Poison::scattered, request.patches.staging);
  // A stock library gets its tiles right, so they matter only if there is poison for them to load.
  request.patches.tiles = !step.shape.is_stock;
  if (step.shape.is_stock) want_patch_if(step, is_tensor_map, Poison::in_runs, request.patches.tiles);
  if (checks_inside(options)) prepare_inside(step);
  request.patches.heap = !launch.is_graph && !step.shape.is_stock && !is_header_library_kernel(launch.name);
  request.patches.local = request.patches.heap && options.wants("out-of-bounds"_check);
  prepare_split(step);
  probes.then([this, &step] { snapshot(step); });
}

void Traces::prepare_inside(LaunchStep& step) {
  if (step.shape.is_stock || is_header_library_kernel(step.launch.name)) return;
  Trace& trace = *step.trace;
  // A graph cannot be split, so each of its threads would call the patches on every access to shared memory.
  constexpr uint64_t kMaxGraphThreads = 1 << 21;
  const Launch& launch = step.launch;
  const std::vector<InsideShape> shapes = step.launcher.insides();
  if (launch.is_graph && !lock_free.traces_all && launch.blocks * launch.threads_per_block > kMaxGraphThreads) {
    trace.inside.is_complete = shapes.empty();
    return;
  }
  trace.inside = choose_watches(shapes, lock_free.traces_all, launch.is_graph ? step.plan->traces++ : 0);
  trace.request.watches = trace.inside.watches;
  trace.request.patches.inside = !trace.inside.watches.empty();
}

// Poison that only the untraced blocks would load must earn them a trace, so it has to be known where there is any.
void Traces::prepare_split(LaunchStep& step) {
  const Launch& launch = step.launch;
  const SplitLaunch::Shape shape{launch.blocks, launch.threads_per_block, launch.queue.backend->multiprocessors(),
                                 step.plan->traces++ == 0 ? 0 : static_cast<uint32_t>(mix(tags.fresh, step.number))};
  if (lock_free.traces_all || launch.is_graph || !shape.is_worth_splitting() || step.is_light ||
      step.plan->traces_all_blocks_next || step.inputs == LaunchStep::Inputs::poisoned) {
    return;
  }
  if (!step.launcher.can_split()) return void(reporter.count(Counter::launches_not_split));
  step.trace->request.split = shape;

  std::vector<std::pair<AllocationPtr, uint32_t>> buffers;
  std::vector<Job> jobs;
  for (const LaunchOperand& operand : step.shape.operands) {
    const bool is_there = operand.is_whole_argument || operand.buffer->allocator != Allocator::stream_ordered;
    if (jobs.size() == kMaxJobs || !is_there || !is_partly_written(step, operand)) continue;
    buffers.emplace_back(operand.buffer, operand.buffer->contents.generation());
    jobs.push_back(operand.buffer->scan_of(operand.buffer->whole()));
  }
  const auto submitted = [buffers](const Scan& scan) {
    for (size_t i = 0; scan.is_answered && i < buffers.size(); ++i) {
      if (!holds_poison(scan.result(i), scan.jobs[i].extent)) buffers[i].first->contents.found_clean(buffers[i].second);
    }
  };
  if (!jobs.empty()) probes.submit(launch.queue, std::move(jobs), submitted, true);
}

// Looks in the operands that something has written, if only in part.
void Traces::want_patch_if(const LaunchStep& step, bool (*is_wanted)(const LaunchOperand&), Poison least, bool& patch) {
  std::vector<Job> jobs;
  for (const LaunchOperand& operand : step.shape.operands) {
    const Allocation& buffer = *operand.buffer;
    if (is_partly_written(step, operand) && jobs.size() < kMaxJobs && is_wanted(operand))
      jobs.push_back(buffer.scan_of(buffer.whole()));
  }
  const auto submitted = [least, &patch](const Scan& scan) {
    for (size_t i = 0; scan.is_answered && i < scan.jobs.size(); ++i) {
      const ScanCounts& counts = scan.result(i).counts;
      const bool is_one_tail = 4 * counts.found == counts.end - counts.first && counts.end == scan.jobs[i].extent.end();
      const bool is_scattered = counts.found > 4 * counts.solid_chunks && !is_one_tail;
      patch |= holds_poison(scan.result(i), scan.jobs[i].extent) && (is_scattered || least == Poison::in_runs);
    }
  };
  if (!jobs.empty() && follows_poison()) probes.submit(step.launch.queue, std::move(jobs), submitted, true);
}

void Traces::snapshot(LaunchStep& step) {
  Trace& trace = *step.trace;
  probes.pending.collect();
  const auto wanted = [](const Allocation& buffer) { return buffer.life != Life::released && !buffer.is_pool; };
  if (model.allocations.size() <= kMaxTraceRegions) {
    trace.buffers = model.allocations.innermost(wanted);
  } else {
    reporter.note("With so many allocations, traces checked only the buffers that were passed as arguments.");
    for (const LaunchOperand& operand : trace.operands) {
      if (wanted(*operand.buffer)) trace.buffers.push_back(operand.buffer);
    }
    std::ranges::sort(trace.buffers, {}, &Allocation::address);
    trace.buffers.erase(std::unique(trace.buffers.begin(), trace.buffers.end()), trace.buffers.end());
  }

  step.regions.reserve(trace.buffers.size());
  for (const AllocationPtr& buffer : trace.buffers) {
    step.regions.push_back(region_of(*buffer));
    trace.was_fresh.push_back(buffer->contents.is_fresh());
    trace.written_at.push_back(buffer->written_at);
  }
  if (trace.request.split) mark_what_needs_all_blocks(trace, step.regions);
  trace.request.regions = step.regions;
  trace.sees_staging = trace.request.patches.staging || !step.launcher.can_stage();
  trace.may_cast_poison =
      trace.request.is_cast && std::ranges::any_of(trace.operands, [](const LaunchOperand& operand) {
        return operand.buffer->contents.may_hold_poison();
      });
  events.publish(TraceBegins{trace.notes, trace.buffers, step.regions, !step.plan->traced && !step.stack->is_stock(),
                             trace.request});
  trace.started = Clock::now();
}

void Traces::commit(LaunchStep& step) {
  const std::shared_ptr<Trace>& trace = step.trace;
  if (!trace->ticket) return void(events.publish(TraceEnded{trace->notes}));
  const Backend* device = step.launch.queue.backend;
  step.plan->trace_under_way = trace->ticket;
  probes.read_later(device, trace->ticket, [this, trace](bool finished) { read(*trace, finished); });

  // Poison as a loop's bound looks like a hang. If the user then stops the program, the faults so far say why.
  const auto hold_faults = [this, trace](bool in_time) {
    if (!in_time || trace->ticket->ready()) return;
    const TraceResult so_far = trace->ticket->result();
    for (TracedAccess& access : faults_in(*trace, so_far, LaunchEnd::other_failure, model, tags)) {
      access.held = &trace->held;
      publish(*trace, so_far, access);
    }
    for (InsideFault& fault : judge_inside(*trace, so_far.insides, options).faults) {
      fault.held = &trace->held;
      events.publish(fault);
    }
  };
  probes.read_later(device, std::make_shared<Overdue>(trace->ticket), hold_faults, Probes::Need::optional);

  scan_tensor_maps(step);
  if (trace->reason == TraceReason::light)
    return budgets.light_traces.charge(kLightTraceCost + (Clock::now() - trace->started));
  // The next launch must know what the cast has made of any poison.
  if (trace->may_cast_poison) probes.wait_for(trace->ticket);
  if (!lock_free.traces_all) probes.wait_for(trace->ticket, kPromptWait);
  probes.then([this] { probes.pending.collect(); });
}

// A tensor map does not say whether it is for loads or for stores. But if its bytes are all poison after the launch,
// it was not for stores.
void Traces::scan_tensor_maps(const LaunchStep& step) {
  std::vector<AllocationPtr> buffers;
  std::vector<Job> jobs;
  for (const LaunchOperand& operand : step.shape.operands) {
    const AllocationPtr& buffer = operand.buffer;
    if (is_tensor_map(operand) && buffer->is_live() && buffer->contents.may_hold_poison() &&
        step.launch.queue.reaches(*buffer) && jobs.size() < kMaxJobs && std::ranges::count(buffers, buffer) == 0) {
      buffers.push_back(buffer);
      jobs.push_back(buffer->scan_of(buffer->tensor_map));
    }
  }
  if (jobs.empty() || !events.wanted<PoisonInTensorMap>()) return;
  const auto read = [this, buffers, trace = step.trace, name = std::string(step.launch.name)](const Scan& scan) {
    for (size_t i = 0; !trace->saw_tensor_loads && i < buffers.size(); ++i) {
      const ScanCounts& poison = scan.result(i).counts;
      const Extent& mapped = scan.jobs[i].extent;
      // A kernel may load only the part of a cache that has been filled, so nothing less than all of it counts.
      if (poison.found == 0 || poison.found < mapped.row_bytes / 4 * mapped.rows * mapped.planes) continue;
      events.publish(PoisonInTensorMap{*buffers[i], poison, trace->stack, trace->number, name});
    }
  };
  probes.scan(step.launch.queue, std::move(jobs), read);
}

Traces::Crash Traces::device_failed(const Backend& backend, LaunchEnd end) {
  failure_ = end;
  crash_ = {};
  probes.pending.collect(&backend);
  failure_ = LaunchEnd::other_failure;
  return crash_;
}

void Traces::read(Trace& trace, bool finished) {
  for (const size_t id : trace.held) reporter.withdraw(id);
  const TraceResult result = trace.ticket->result();
  trace.saw_tensor_loads = result.evidence.has_tensor_loads != 0;
  if (result.evidence.hits_were_dropped != 0) reporter.count(Counter::traces_overflowed);
  if (!finished && crash_.launch == nullptr) crash_.launch = trace.stack;
  const LaunchEnd end = finished ? LaunchEnd::finished : failure_;
  for (const TracedAccess& access : faults_in(trace, result, end, model, tags)) {
    crash_.explained |= access.fault == Fault::misaligned || end == LaunchEnd::bad_address;
    crash_.explained |= access.fault == Fault::heap_free && options.wants("bad-free"_check);
    // As happens when nobody looks at the result of an allocation.
    if (end == LaunchEnd::bad_address && (access.fault == Fault::out_of_bounds || access.fault == Fault::wild_pointer))
      events.publish(Aftermath{access.buffer ? Aftermath::Kind::bad_pointer_used : Aftermath::Kind::null_used});
    if (access.fault == Fault::freed && access.hit.writes) access.buffer->armed.freed = false;
    publish(trace, result, access);
  }
  read_inside(trace, result.insides, finished);
  if (result.heap && (result.heap->has_gaps != 0 || result.heap->is_given_up != 0))
    reporter.note("The device's heap was checked only in part, and not for leaks, since it held too much.", false);
  if (result.heap)
    events.publish(
        HeapCounted{*trace.ticket->heap, *result.heap, *trace.ticket, trace.stack, trace.number, trace.device});
  if (finished) learn(trace, result);
  TraceEnded ended{trace.notes, trace.buffers, result.footprints, finished ? trace.ticket.get() : nullptr};
  for (size_t i = 0; i < result.regions.size(); ++i)
    ended.wrote_to_host |= was_written(result.regions[i]) && trace.buffers[i]->space != Space::device;
  events.publish(ended);
}

void Traces::read_inside(const Trace& trace, std::span<const InsideResult> results, bool finished) {
  InsideVerdict verdict = judge_inside(trace, results, options);
  for (InsideFault& fault : verdict.faults) {
    crash_.explained |= !finished && fault.hit.kind == InsideHit::Kind::outside;
    crash_.explained |= fault.hit.kind == InsideHit::Kind::not_in_mask && options.wants("bad-barrier"_check);
    events.publish(fault);
  }
  if (verdict.is_complete) return;
  reporter.count(Counter::launches_inside_unchecked);
  reporter.note("The shared memory and barriers of some launches were not checked, or only in part.",
                options.names("shared-race"_check) || options.names("bad-barrier"_check));
}

void Traces::publish(const Trace& trace, const TraceResult& result, const TracedAccess& access) {
  if (access.fault != Fault::poison) return void(events.publish(KernelFault{access}));
  std::vector<AllocationPtr> written;
  for (size_t i = 0; i < result.regions.size(); ++i) {
    if (was_written(result.regions[i])) written.push_back(trace.buffers[i]);
  }
  if (access.use == PoisonUse::converted && !written.empty() && model.alertness != Alertness::asleep) {
    const CastPoison made = trace.plan->cast_poison = poison_after_cast(result.evidence);
    for (Use& use : trace.plan->uses) use.false_leads = use.next_scan = 0;
    for (const AllocationPtr& destination : written) {
      // Later work may have written data that only a NaN can be told from.
      if (made.is_nan || destination->used_launch <= trace.number) destination->note_cast_poison(made, trace.stamp);
    }
  }
  events.publish(PoisonLoaded{access, written});
}

void Traces::learn(const Trace& trace, const TraceResult& result) {
  LaunchPlan& plan = *trace.plan;
  plan.traced = true;
  plan.traced_at = Clock::now();
  if (trace.reason != TraceReason::light) plan.trace_cost = plan.traced_at - trace.started;
  plan.is_partial = trace.ticket->is_partial;
  const bool is_light = trace.request.counts_work && result.accesses <= kMaxLightAccesses && !plan.is_partial &&
                        !trace.stack->is_stock() && trace.capture_sites.empty();
  plan.light_as = is_light ? std::optional(trace.exact_shape) : std::nullopt;
  // Taking the patches off again empties the queue a second time.
  if (trace.reason == TraceReason::budget) budgets.traces.charge(2 * plan.trace_cost);
  for (const LaunchOperand& operand : trace.operands) {
    // What was put down to one of two aliases is learned afresh.
    if (Use& use = plan.add_use_at(operand.place); use.alias) {
      use.read = use.written = use.read_all = use.replaces_all = false;
      use.alias.reset();
    }
  }
  plan.reached.clear();
  plan.reaches_too_many = false;
  for (const TraceHit& hit : result.hits) {
    const AllocationPtr there = hit.kind == HitKind::outside ? model.locate(hit.address) : nullptr;
    plan.reaches_host |= there && there->space == Space::managed;
  }

  for (size_t i = 0; i < result.regions.size(); ++i) {
    const TraceRegion& region = result.regions[i];
    const bool written = was_written(region);
    if (!written && region.chunks_read == 0) continue;
    const AllocationPtr& buffer = trace.buffers[i];
    buffer->used_launch = std::max(buffer->used_launch, trace.number);
    if (written) {
      buffer->contents.maybe_written();
      if (buffer->written_at == trace.written_at[i]) buffer->written_at = trace.stack;
      if (result.evidence.poison_bytes_stored != 0 && buffer->is_checked) buffer->contents.poison_moved_in();
    }
    const LaunchOperand* first = nullptr;
    for (const LaunchOperand& operand : trace.operands) {
      if (operand.buffer != buffer) continue;
      Use& use = plan.add_use_at(operand.place);
      use.learn(region, operand.pointer);
      use.read_all |= use.read && plan.is_partial;
      if (use.replaces_all && !use.read && buffer->contents.cast_tick < trace.stamp.tick) buffer->contents.cast = {};
      if (first == nullptr) {
        first = &operand;
        continue;
      }
      if (!operand.is_whole_argument) use.alias = first->place;
      if (!first->is_whole_argument) plan.add_use_at(first->place).alias = operand.place;
    }
    if (first != nullptr || !buffer->is_checked) continue;
    if (plan.reached.size() == kMaxReached) {
      plan.reaches_too_many = true;
    } else {
      plan.reached.push_back({buffer});
      plan.reached.back().use.learn(region, buffer->address);
    }
  }
}

}  // namespace gpucheck
