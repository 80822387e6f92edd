#include "engine/policy/trace_watch.hpp"

#include <algorithm>
#include <bit>

#include "engine/checks/operand.hpp"
#include "engine/policy/copy_record.hpp"
#include "engine/probes/poison_read.hpp"
#include "engine/probes/unwritten.hpp"

namespace gpucheck {
namespace {

constexpr size_t kMaxReached = 64;
// Most traces end within this, and their findings then come before the program's next line runs.
constexpr Seconds kPromptWait{0.02};

TraceRegion region_of(const Allocation& buffer) {
  const auto shift = static_cast<uint32_t>(std::max<int>(std::bit_width(buffer.bytes - 1), 6) - 6);
  const uint32_t flags = !buffer.is_live()        ? TraceRegion::kFreed
                         : buffer.may_hold_poison ? TraceRegion::kMayHoldPoison
                                                  : 0;
  const bool holds_unread_upload = std::ranges::any_of(buffer.copies, &CopyRecord::unread);
  return {buffer.address,
          buffer.end(),
          buffer.red_zone_end(),
          0,
          shift,
          flags | (holds_unread_upload || buffer.cast_poison.mask != 0 ? TraceRegion::kCountsWrites : 0),
          0,
          0,
          buffer.cast_poison};
}

bool is_tensor_map(const LaunchOperand& operand) {
  return !operand.is_whole_argument && operand.pointer == operand.buffer->tensor_map.address;
}

// A word of a struct may be a leftover, whose memory is not there in this stream's order.
bool is_surely_there(const LaunchOperand& operand) {
  return operand.is_whole_argument || operand.buffer->allocator == Allocator::plain;
}

// Ready when a trace is, or once it has run for so long that it may never end.
class Overdue : public Ticket {
 public:
  explicit Overdue(std::shared_ptr<Ticket> trace) : trace_(std::move(trace)) {}
  bool ready() const override { return trace_->ready() || Clock::now() - started_ > Patience::kLimit; }
  bool wait(Seconds /*limit*/) override { return ready(); }

 private:
  std::shared_ptr<Ticket> trace_;
  Clock::time_point started_ = Clock::now();
};

// Poison as a loop's bound looks like a hang. If the user then stops the program, these findings say why.
std::vector<size_t> hold_faults_so_far(Session& session, const TracedLaunch& launch, const TraceTicket& ticket) {
  std::vector<size_t> held;
  for (AccessFault& fault : check_kernel_accesses(session, launch, ticket, ticket.result(), LaunchEnd::other_failure)) {
    if (const auto id = session.reporter.hold(std::move(fault.finding))) held.push_back(*id);
  }
  return held;
}

}  // namespace

std::vector<TraceRegion> TraceWatch::snapshot(const LaunchShape& shape, Trace& trace) {
  const auto wanted = [](const Allocation& buffer) { return buffer.life != Life::released && !buffer.is_pool; };
  std::vector<AllocationPtr>& buffers = trace.launch.buffers;
  trace.launch.operands = shape.held;
  if (session_.allocations.size() <= kMaxTraceRegions) {
    buffers = session_.allocations.innermost(wanted);
  } else {
    session_.reporter.note("With so many allocations, traces checked only the buffers that were passed as arguments.");
    std::ranges::copy_if(trace.launch.operands, std::back_inserter(buffers),
                         [&](const AllocationPtr& buffer) { return wanted(*buffer); });
    std::ranges::sort(buffers, {}, &Allocation::address);
    buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
  }
  std::vector<TraceRegion> regions;
  regions.reserve(buffers.size());
  for (const AllocationPtr& buffer : buffers) {
    regions.push_back(region_of(*buffer));
    trace.launch.was_fresh.push_back(buffer->fresh);
    trace.written_at.push_back(buffer->written_at);
  }
  return regions;
}

ExtraPatches TraceWatch::extra_patches(const Launch& launch, const Launcher& launcher, const LaunchShape& shape,
                                       bool library_kernel) {
  // Poison in single lanes is either padding or a fault, and only the stores to shared and local memory tell which.
  // A stock library gets its tiles right, so they matter only if there is poison for them to load.
  return {.staging = !library_kernel && launcher.can_stage() &&
                     poison_in(launch.queue, shape, is_surely_there) == Poison::scattered,
          .tiles = !shape.is_stock || poison_in(launch.queue, shape, is_tensor_map) != Poison::none};
}

// In the operands that something has written, if only in part.
TraceWatch::Poison TraceWatch::poison_in(Queue queue, const LaunchShape& shape,
                                         bool (*is_wanted)(const LaunchOperand&)) {
  std::vector<Job> jobs;
  std::unique_lock lock(session_.mutex);
  for (const LaunchOperand& operand : shape.operands) {
    const Allocation& buffer = *operand.buffer;
    if (buffer.is_live() && buffer.may_hold_poison && !buffer.fresh && queue.reaches(buffer) &&
        jobs.size() < kMaxJobs && is_wanted(operand)) {
      jobs.push_back(buffer.scan_of(buffer.whole()));
    }
  }
  lock.unlock();
  const auto ticket = jobs.empty() ? nullptr : queue.backend->submit(queue.stream, jobs);
  Poison found = Poison::none;
  if (!ticket || !session_.patience.wait_for(*ticket)) return found;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const ScanCounts& counts = ticket->result(i).counts;
    const bool is_one_tail = 4 * counts.found == counts.end - counts.first && counts.end == jobs[i].extent.end();
    if (!holds_poison(ticket->result(i), jobs[i].extent)) continue;
    found =
        std::max(found, counts.found > 4 * counts.solid_chunks && !is_one_tail ? Poison::scattered : Poison::in_runs);
  }
  return found;
}

bool TraceWatch::trace(const Launch& launch, Launcher& launcher, const LaunchShape& shape, Signature& signature,
                       const Stack* stack, uint64_t number, Stamp stamp, bool on_budget) {
  const OwnTime own_time;
  const auto trace = std::make_shared<Trace>();
  trace->launch = {stack, number, stack->origin != Origin::program || is_header_library_kernel(launch.name),
                   launch.queue.backend->reads_pageable_memory()};
  trace->operands.assign(shape.operands.begin(), shape.operands.end());
  trace->capture_sites = launcher.capture_sites();
  trace->signature = &signature;
  trace->stamp = stamp;
  trace->on_budget = on_budget;
  trace->launch.is_cast = trace->launch.library_kernel && is_cast_kernel(launch.name);
  const ExtraPatches extras = extra_patches(launch, launcher, shape, trace->launch.library_kernel);
  trace->launch.sees_staging = extras.staging || !launcher.can_stage();

  std::unique_lock lock(session_.mutex);
  session_.pending.judge_all();
  const std::vector<TraceRegion> regions = snapshot(shape, *trace);
  const bool may_cast_poison = trace->launch.is_cast && std::ranges::any_of(shape.held, &Allocation::may_hold_poison);
  if (!signature.traced && !stack->is_stock()) trace->first_run = flights_.unknown_launch_begins();
  lock.unlock();
  trace->started = Clock::now();
  trace->ticket = launcher.run_traced({regions, trace->launch.is_cast, extras});
  lock.lock();
  if (!trace->ticket) {
    flights_.unknown_launch_ended(std::move(trace->first_run), false);
    return false;
  }
  signature.trace_under_way = trace->ticket;
  const auto held = std::make_shared<std::vector<size_t>>();
  session_.pending.add(launch.queue.backend, trace->ticket, [this, trace, held](bool finished) {
    for (const size_t id : *held) session_.reporter.withdraw(id);
    judge(*trace, finished);
  });
  session_.pending.add_optional(launch.queue.backend, std::make_shared<Overdue>(trace->ticket),
                                [this, trace, held](bool in_time) {
                                  if (in_time && !trace->ticket->ready())
                                    *held = hold_faults_so_far(session_, trace->launch, *trace->ticket);
                                });
  lock.unlock();
  check_tensor_maps(launch, trace);
  // The next launch must know what the cast has made of any poison.
  if (may_cast_poison) session_.patience.wait_for(*trace->ticket);
  if (!session_.traces_all) trace->ticket->wait(kPromptWait);
  session_.collect();
  return true;
}

// A tensor map does not say whether it is for loads or for stores. But if its bytes are all poison after the launch,
// it was not for stores.
void TraceWatch::check_tensor_maps(const Launch& launch, const std::shared_ptr<Trace>& trace) {
  std::vector<AllocationPtr> buffers;
  std::vector<Job> jobs;
  std::unique_lock lock(session_.mutex);
  for (size_t i = 0; i < trace->operands.size(); ++i) {
    const AllocationPtr& buffer = trace->launch.operands[i];
    if (is_tensor_map(trace->operands[i]) && buffer->is_live() && buffer->may_hold_poison &&
        launch.queue.reaches(*buffer) && jobs.size() < kMaxJobs && std::ranges::count(buffers, buffer) == 0) {
      buffers.push_back(buffer);
      jobs.push_back(buffer->scan_of(buffer->tensor_map));
    }
  }
  lock.unlock();
  const auto ticket = jobs.empty() ? nullptr : launch.queue.backend->submit(launch.queue.stream, jobs);
  if (!ticket) return;
  lock.lock();
  session_.pending.add(launch.queue.backend, ticket, [=, this, name = std::string(launch.name)](bool finished) {
    for (size_t i = 0; finished && !trace->saw_tensor_loads && i < buffers.size(); ++i) {
      auto finding = check_tensor_map(*buffers[i], jobs[i].extent, ticket->result(i).counts, trace->launch.stack);
      if (!finding) continue;
      finding->launch = trace->launch.number;
      if (!name.empty()) finding->kernel = KernelPlace{name};
      session_.report_poison(std::move(*finding), *buffers[i]);
    }
  });
}

TraceWatch::Crash TraceWatch::device_failed(const Backend& backend, LaunchEnd end) {
  failure_ = end;
  crash_ = {};
  session_.pending.judge_all(&backend);
  failure_ = LaunchEnd::other_failure;
  return crash_;
}

void TraceWatch::judge(Trace& trace, bool finished) {
  const TraceResult result = trace.ticket->result();
  trace.saw_tensor_loads = result.evidence.has_tensor_loads != 0;
  if (result.evidence.hits_were_dropped != 0) session_.count(Counter::traces_overflowed);
  if (!finished && crash_.launch == nullptr) crash_.launch = trace.launch.stack;
  for (AccessFault& fault : check_kernel_accesses(session_, trace.launch, *trace.ticket, result,
                                                  finished ? LaunchEnd::finished : failure_)) {
    crash_.explained |= fault.hit.kind == HitKind::misaligned;
    if (!finished && failure_ == LaunchEnd::bad_address) {
      crash_.explained = true;
      if (fault.finding.check == "out-of-bounds"_check) errors_.bad_pointer_was_used(!fault.buffer);
    }
    report(trace, result, std::move(fault));
  }
  if (finished) learn(trace, result);

  bool wrote_to_host = false;
  for (size_t i = 0; i < result.regions.size(); ++i) {
    wrote_to_host |=
        (result.regions[i].flags & TraceRegion::kWritten) != 0 && trace.launch.buffers[i]->space != Space::device;
  }
  flights_.unknown_launch_ended(std::move(trace.first_run), wrote_to_host);
}

void TraceWatch::report(const Trace& trace, const TraceResult& result, AccessFault fault) {
  Finding& finding = fault.finding;
  const TraceHit& hit = fault.hit;

  for (const auto& [name, stack] : trace.capture_sites) {
    if (name == finding.kernel->name) finding.captured_at = stack;
  }
  if (hit.region < trace.launch.buffers.size() && trace.launch.buffers[hit.region] == fault.buffer) {
    finding.last_written_at = trace.written_at[hit.region];
  }
  if (finding.check == "use-after-free"_check && hit.writes) fault.buffer->freed_fill = false;

  if (fault.use != PoisonUse::used) {
    const auto cause = std::make_shared<const Finding>(std::move(finding));
    for (size_t i = 0; i < result.regions.size(); ++i) {
      if ((result.regions[i].flags & TraceRegion::kWritten) == 0) continue;
      Allocation& destination = *trace.launch.buffers[i];
      if (fault.use == PoisonUse::converted) {
        trace.signature->cast_poison = poison_after_cast(result.evidence);
        for (Use& use : trace.signature->uses) use.false_leads = use.next_scan = 0;
        // Later work may have written data that only a NaN can be told from.
        if (trace.signature->cast_poison.is_nan || destination.used_launch <= trace.launch.number)
          destination.note_cast_poison(trace.signature->cast_poison, trace.stamp);
      }
      if (!destination.poison_moved_in) {
        destination.poison_moved_in = fault.buffer->poison_moved_in ? fault.buffer->poison_moved_in : cause;
      }
    }
  } else if (finding.check == "uninit-read"_check) {
    session_.report_poison(std::move(finding), *fault.buffer);
  } else {
    session_.reporter.report(std::move(finding));
  }
}

void TraceWatch::learn(const Trace& trace, const TraceResult& result) {
  Signature& signature = *trace.signature;
  signature.traced = true;
  signature.traced_at = Clock::now();
  signature.trace_cost = signature.traced_at - trace.started;
  // Taking the patches off again empties the queue a second time.
  if (trace.on_budget) session_.trace_budget.charge(2 * signature.trace_cost);
  for (const LaunchOperand& operand : trace.operands) {
    // What was put down to one of two twins is learned afresh.
    if (Use& use = signature.add_use_at(operand.place); use.twin) {
      use.read = use.written = use.read_all = use.replaces_all = false;
      use.twin.reset();
    }
  }
  signature.reached.clear();
  signature.reaches_too_many = false;
  for (const TraceHit& hit : result.hits) {
    const AllocationPtr there = hit.kind == HitKind::outside ? session_.locate(hit.address) : nullptr;
    signature.reaches_host |= there && there->space == Space::managed;
  }

  for (size_t i = 0; i < result.regions.size(); ++i) {
    const TraceRegion& region = result.regions[i];
    const bool written = (region.flags & TraceRegion::kWritten) != 0;
    if (!written && region.chunks_read == 0) continue;
    const AllocationPtr& buffer = trace.launch.buffers[i];
    buffer->used_launch = std::max(buffer->used_launch, trace.launch.number);
    if (written) {
      buffer->fresh = false;
      if (buffer->written_at == trace.written_at[i]) buffer->written_at = trace.launch.stack;
      if (result.evidence.poison_bytes_stored != 0 && buffer->judged) buffer->note_poison();
    }
    const LaunchOperand* first = nullptr;
    for (const LaunchOperand& operand : trace.operands) {
      if (operand.buffer != buffer.get()) continue;
      Use& use = signature.add_use_at(operand.place);
      use.learn(region, operand.pointer);
      if (use.replaces_all && !use.read && buffer->cast_tick < trace.stamp.tick) buffer->cast_poison = {};
      if (first == nullptr) {
        first = &operand;
        continue;
      }
      if (!operand.is_whole_argument) use.twin = first->place;
      if (!first->is_whole_argument) signature.add_use_at(first->place).twin = operand.place;
    }
    if (first != nullptr || !buffer->judged) continue;
    if (signature.reached.size() == kMaxReached) {
      signature.reaches_too_many = true;
    } else {
      signature.reached.push_back({buffer});
      signature.reached.back().use.learn(region, buffer->address);
    }
  }
}

}  // namespace gpucheck
