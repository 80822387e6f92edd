#include "watch/launch_watch.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "checks/overwritten.hpp"
#include "checks/poison_read.hpp"
#include "checks/unwritten.hpp"

namespace gpucheck {
namespace {

// Struct padding among the arguments can make every launch look new.
constexpr uint32_t kMaxVariantsPerSite = 64;
// Small launches of the program's own kernels are traced again for any new size or scalar, up to these limits.
constexpr size_t kMaxExactTraces = 512;
constexpr uint64_t kMaxExactThreads = 1 << 18;
constexpr Seconds kMaxExactTraceTime{1};
constexpr uint64_t kStaleTraces = 64;
// Poison that was harmless last time earns a dearer trace than this only within the budget.
constexpr Seconds kCheapTrace{5e-3};
constexpr uint64_t kLaunchesPerLookAtClock = 256;

// A buffer that is only partly read is scanned whole if that is cheap, since it then need not be scanned again.
bool is_worth_scanning_whole(const Allocation& buffer, const Use& use, const Extent& reads) {
  return !use.has_poison_beside_reads && buffer.bytes <= std::max<uint64_t>(4 * reads.bytes(), 1 << 20);
}

// Memory in stream order may not exist yet, or any more, on a stream that only carries a pointer to it.
bool is_safe_to_touch(const Allocation& buffer, const Use& use) {
  return use.read || use.written || buffer.allocator == Allocator::plain;
}

}  // namespace

bool LaunchWatch::launch(const Launch& launch, Launcher& launcher, const Stack* stack) {
  const bool can_trace = launcher.can_trace();
  const uint64_t number = session_.count(Counter::launches);
  std::unique_lock lock(session_.mutex);
  session_.pending.judge_oldest();
  Step step(launch, stack, number, session_.allocations);
  last_launch_ = stack;
  if (step.number >= traces_all_from_) session_.traces_all = true;
  if (session_.traces_all) session_.scan_budget.lift_limit();
  step.stamp = traffic_.work_queued(launch.queue);
  session_.ledger.launched(stack);
  for (const LaunchOperand& operand : step.shape.operands)
    traffic_.reuse.await_fill(*operand.buffer, launch.queue, step.stamp, lock);
  Signature& signature = *(step.signature = &signature_of(step.shape));
  if (const auto under_way = signature.trace_under_way.lock(); under_way && !signature.traced) {
    lock.unlock();
    session_.patience.wait_for(*under_way);
    lock.lock();
    session_.pending.judge_all();
  }
  ++signature.launches;
  find_targets(step);

  Reason reason = can_trace ? reason_to_trace(step) : Reason::none;
  Inputs inputs = Inputs::unchecked;
  if (reason == Reason::none && signature.traced) {
    inputs = scan_inputs(step, lock);
    if (inputs == Inputs::poisoned && can_trace) reason = Reason::needed;
  }
  if (!can_trace) warn_of_freed_arguments(step);
  const bool is_timed = session_.ledger.has_timeline() || step.number % kLaunchesPerLookAtClock == 0;
  lock.unlock();

  const auto start = is_timed ? Clock::now() : Clock::time_point{};

  const bool traced = reason != Reason::none && traces_.trace(launch, launcher, step.shape, signature, stack,
                                                              step.number, reason == Reason::budget);
  const bool launched = traced || launcher.run();
  session_.count(traced                                ? Counter::launches_traced
                 : launched && inputs == Inputs::clean ? Counter::launches_scanned
                                                       : Counter::launches_skipped);
  if (!launched) return false;

  lock.lock();
  if (traced) signature.trace_next = false;
  note_uses(step);
  if (is_timed) {
    session_.ledger.show_launch(stack, launch.name, {start, Clock::now()});
    traffic_.report_usage_if_due(start);
  }
  if (!traced) verify_red_zones(step, lock);
  return true;
}

void LaunchWatch::note_uses(const Step& step) {
  Signature& signature = *step.signature;
  for (size_t i = 0; i < step.shape.operands.size(); ++i) {
    const auto& [buffer, pointer, is_whole_argument, was_fresh] = step.shape.operands[i];

    buffer->used_launch = step.number;
    const Use* use = i < signature.uses.size() ? &signature.uses[i] : nullptr;
    if (use != nullptr && use->read && was_fresh && buffer->unpoisoned && buffer->site != nullptr) {
      signature.wait_for_next_scan |= buffer->site->suspect();
    }
    if (use == nullptr || use->written) buffer->fresh = false;
    if (buffer->site != nullptr && !buffer->site->is_routine && was_fresh && buffer->was_poisoned &&
        step.stack->is_stock()) {
      buffer->site->is_routine = in_same_library_call(*buffer->allocated_at, *step.stack);
    }
    if (use != nullptr && use->written) buffer->written_at = step.stack;

    // A buffer that a trace saw untouched may still be used by the tensor copy engine, or on another path.
    const bool is_seen = use != nullptr && (use->read || use->written);
    const bool replaces = is_seen && use->replaces_all && !use->read;
    traffic_.used(*buffer,
                  {.may_read = !replaces,
                   .may_write = !is_seen || use->written,
                   .is_certain = is_seen || (use == nullptr && is_whole_argument),
                   .is_argument = is_whole_argument,
                   .replaces = replaces ? buffer->whole() : Extent{}},
                  step.stamp, step.stack);
  }
  if (signature.reaches_host) traffic_.stalls.queued(step.stamp, StallWatch::Yield::anything);
  if (!signature.traced || !signature.reached.empty()) traffic_.contents.unseen_launch();
  for (const auto& [weak, use] : signature.reached) {
    // A table of pointers may have changed since the trace.
    if (const AllocationPtr buffer = weak.lock()) {
      traffic_.used(*buffer,
                    {.may_write = use.written,
                     .is_certain = buffer->space == Space::pinned && step.stack->origin == Origin::program},
                    step.stamp, step.stack);
    }
  }
}

uint64_t LaunchWatch::first_launch_traced_in_full(const Options& options) {
  const std::string& text = options.trace_all_from;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && *end == '\0' ? number : UINT64_MAX;
}

Signature& LaunchWatch::signature_of(const LaunchShape& shape) {
  if (const auto known = signatures_.find(shape.signature); known != signatures_.end()) return known->second;
  if (++variants_by_site_[shape.site] <= kMaxVariantsPerSite) return signatures_[shape.signature];
  return signatures_[mix(mix(shape.site, shape.operands.size()), shape.has_freed_operand ? 1 : 0)];
}

void LaunchWatch::find_targets(Step& step) {
  Signature& signature = *step.signature;
  step.targets.reserve(step.shape.operands.size() + signature.reached.size());
  for (size_t i = 0; i < step.shape.operands.size(); ++i) {
    step.targets.push_back({step.shape.operands[i], i < signature.uses.size() ? signature.uses[i] : Use{}, i});
  }
  for (const auto& [weak, use] : signature.reached) {
    const AllocationPtr buffer = weak.lock();
    if (!buffer || !buffer->is_live()) {
      // A table of pointers to temporaries goes stale on every step, and must not have every step traced.
      signature.trace_next |=
          !step.stack->is_stock() && (signature.launches <= kStaleTraces ||
                                      coarse_now() - signature.traced_at > kStaleTraces * signature.trace_cost);
    } else if (buffer->allocator == Allocator::plain) {
      buffer->used_launch = step.number;
      step.targets.push_back({{buffer, buffer->address, false}, use});
    }
  }
}

LaunchWatch::Reason LaunchWatch::reason_to_trace(const Step& step) {
  Signature& signature = *step.signature;
  if (session_.traces_all) return Reason::needed;
  if (!signature.trace_under_way.expired()) return Reason::none;
  if (is_worth_an_exact_trace(step) || !signature.traced || signature.trace_next) return Reason::needed;
  const bool is_due =
      has_earned_a_trace(signature) && session_.trace_budget.allows_without_credit(signature.trace_turn, Seconds{0});
  return is_due ? Reason::budget : Reason::none;
}

// A slow trace must wait until the run has earned it, or one of them would break the budget of a short run.
bool LaunchWatch::has_earned_a_trace(const Signature& signature) const {
  return (coarse_now() - signature.traced_at) * session_.options.budget > 4 * signature.trace_cost;
}

bool LaunchWatch::is_worth_an_exact_trace(const Step& step) {
  const Launch& launch = step.launch;
  if (exact_traces_.size() >= kMaxExactTraces || exact_trace_time_ > kMaxExactTraceTime ||
      step.stack->origin != Origin::program || launch.blocks * launch.threads_per_block > kMaxExactThreads ||
      is_header_library_kernel(launch.name)) {
    return false;
  }
  // The second and third launch count as new too: they are the first to see what the kernel itself produced.
  if (!exact_traces_.insert(mix(step.shape.exact, std::min<uint64_t>(step.signature->launches, 3))).second)
    return false;
  exact_trace_time_ += step.signature->trace_cost;
  return true;
}

LaunchWatch::Inputs LaunchWatch::scan_inputs(Step& step, std::unique_lock<std::mutex>& lock) {
  struct Suspect {
    Target target;
    Extent reads;
    uint32_t generation;
  };
  Signature& signature = *step.signature;
  const Queue& queue = step.launch.queue;
  std::vector<Suspect> suspects;
  std::vector<Job> jobs;
  uint64_t bytes = 0;
  bool complete = true;
  bool is_paid = false;
  bool is_routine = true;
  for (const Target& target : step.targets) {
    Allocation& buffer = *target.operand.buffer;
    const Use& use = target.use;
    if (!buffer.is_live() || (use.written && !use.read)) continue;
    if (use.read && buffer.unpoisoned) complete = false;
    if (!buffer.may_hold_poison || !is_safe_to_touch(buffer, use)) continue;
    // The library's own scratch, in which a trace has already found the poison to be harmless.
    if (use.false_leads != 0 && buffer.site != nullptr && buffer.site->is_routine && step.stack->is_stock()) continue;
    const bool can_wait =
        signature.launches < use.next_scan ||
        (use.false_leads != 0 && signature.trace_cost > kCheapTrace && !has_earned_a_trace(signature));
    if (!queue.reaches(buffer) || can_wait || jobs.size() == kMaxJobs) {
      complete &= !use.read;
      continue;
    }
    const Extent reads = use.expected_reads(target.operand);
    if (reads.empty()) continue;
    jobs.push_back({Job::Kind::scan, 0, is_worth_scanning_whole(buffer, use, reads) ? buffer.whole() : reads});
    suspects.push_back({target, reads, buffer.generation});
    bytes += jobs.back().extent.bytes();
    is_paid |= use.read && std::exchange(buffer.scan_is_paid, false);
    is_routine &= !use.read || (buffer.site != nullptr && buffer.site->is_routine);
  }
  if (jobs.empty()) return complete ? Inputs::clean : Inputs::unchecked;

  // Waiting for the answer lets this very launch be traced. Without it, poison earns the next launch that wait.
  Budget& budget = session_.scan_budget;
  const Seconds cost = Budget::cost_of_job(bytes);
  const bool waits = std::exchange(signature.wait_for_next_scan, false) ||
                     (!is_routine && budget.has_credit() && budget.allows(signature.scan_turn, cost));
  if (!waits && !is_paid && !budget.allows_without_credit(signature.scan_turn, cost)) return Inputs::unchecked;
  lock.unlock();
  const std::shared_ptr<ScanTicket> ticket = queue.backend->submit(queue.stream, jobs);
  const bool answered = ticket && waits && session_.patience.wait_for(*ticket);
  lock.lock();
  if (!ticket) return Inputs::unchecked;

  const auto finds_poison = [ticket, suspects, jobs, &signature, answered] {
    bool found = false;
    for (size_t i = 0; i < suspects.size(); ++i) {
      const auto& [target, reads, generation] = suspects[i];
      Allocation& buffer = *target.operand.buffer;
      const ScanResult& scan = ticket->result(i);
      if (!holds_poison(scan, jobs[i].extent)) {
        if (jobs[i].extent.bytes() == buffer.bytes && buffer.generation == generation) buffer.may_hold_poison = false;
        continue;
      }
      const bool in_the_way = scan.counts.first < reads.end() && scan.counts.end > reads.address;
      if (!target.index || *target.index >= signature.uses.size()) {
        found |= in_the_way && std::has_single_bit(signature.launches);
        continue;
      }
      found |= in_the_way;
      if (in_the_way && buffer.site != nullptr) buffer.site->suspect();
      Use& use = signature.uses[*target.index];
      use.has_poison_beside_reads = true;
      if (answered && in_the_way) {
        use.false_leads = std::min(use.false_leads + 1, 10U);
        use.next_scan = signature.launches + (uint64_t{1} << 2 * (use.false_leads - 1));
      }
    }
    return found;
  };
  if (answered) return finds_poison() ? Inputs::poisoned : complete ? Inputs::clean : Inputs::unchecked;
  session_.pending.add(queue.backend, ticket, [finds_poison, &signature](bool finished) {
    if (finished && finds_poison()) signature.wait_for_next_scan = true;
  });
  return complete ? Inputs::clean : Inputs::unchecked;
}

void LaunchWatch::verify_red_zones(const Step& step, std::unique_lock<std::mutex>& lock) {
  Signature& signature = *step.signature;
  const Queue& queue = step.launch.queue;
  // Managed memory is left until it is freed: a look at it would move its page.
  const auto is_at_risk = [&](const Target& target) {
    const Allocation& buffer = *target.operand.buffer;
    return buffer.red_zone_armed && buffer.is_live() && buffer.space == Space::device && queue.reaches(buffer) &&
           (!signature.traced || target.use.written) && is_safe_to_touch(buffer, target.use);
  };
  if (std::ranges::none_of(step.targets, is_at_risk) ||
      !session_.red_zone_budget.allows(signature.red_zone_turn, Budget::cost_of_job(0))) {
    return;
  }
  std::vector<AllocationPtr> buffers;
  std::vector<Job> jobs;
  for (const Target& target : step.targets) {
    const AllocationPtr& buffer = target.operand.buffer;
    if (!is_at_risk(target) || jobs.size() == kMaxJobs || std::ranges::count(buffers, buffer) != 0) continue;
    buffers.push_back(buffer);
    jobs.push_back({Job::Kind::verify, session_.tags.red_zone, buffer->red_zone_extent()});
  }
  lock.unlock();
  const std::shared_ptr<ScanTicket> ticket = queue.backend->submit(queue.stream, jobs);
  lock.lock();
  if (!ticket) return;
  const auto judge = [=, this, &signature, stack = step.stack, number = step.number,
                      name = step.launch.is_graph ? "" : std::string(step.launch.name)](bool finished) {
    for (size_t i = 0; finished && i < buffers.size(); ++i) {
      if (ticket->result(i).counts.found == 0 || !std::exchange(buffers[i]->red_zone_armed, false)) continue;
      Finding finding = red_zone_overwritten(*buffers[i], ticket->result(i).counts, stack);
      finding.launch = number;
      if (!name.empty()) finding.kernel = KernelPlace{name};
      session_.reporter.report(std::move(finding));
      signature.trace_next = true;
    }
  };
  session_.pending.add(queue.backend, ticket, judge);
}

void LaunchWatch::warn_of_freed_arguments(const Step& step) {
  if (!step.shape.has_freed_operand || step.stack->origin != Origin::program) return;
  for (const auto& [buffer, pointer, is_whole_argument, was_fresh] : step.shape.operands) {
    if (buffer->life != Life::held || !is_whole_argument || pointer != buffer->address) continue;
    Finding finding(Check::use_after_free, step.stack, "a kernel was given a pointer to memory that was freed",
                    "keep the buffer until its last use. A graph keeps the addresses that it was built with.");
    finding.severity = Severity::warning;
    finding.notes.emplace_back("The launch could not be traced, so it is not known whether the pointer was followed.");
    session_.reporter.report(finding.about(*buffer));
  }
}

void LaunchWatch::device_failed(const Backend& backend, const Failure& failure, bool bad_address, const Stack* stack) {
  const std::lock_guard lock(session_.mutex);
  if (!failed_devices_.insert(&backend).second) return;
  const TraceWatch::Crash crash = traces_.device_failed(backend, bad_address);
  if (crash.explained) return;
  const Stack* culprit = crash.launch != nullptr ? crash.launch : stack != nullptr ? stack : last_launch_;
  Finding finding = cuda_error(failure, culprit);
  if (culprit != last_launch_) finding.last_launch_at = last_launch_;
  session_.reporter.report(std::move(finding));
}

}  // namespace gpucheck
