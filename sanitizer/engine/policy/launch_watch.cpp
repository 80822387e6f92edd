#include "engine/policy/launch_watch.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "engine/checks/overwritten.hpp"
#include "engine/probes/poison_read.hpp"
#include "engine/probes/unwritten.hpp"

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
  Signature& signature = *(step.signature = &signature_of(step.shape));
  await_earlier_checks(step, lock);
  ++signature.launches;
  find_targets(step);
  note_launch_ahead(step);

  Reason reason = can_trace ? reason_to_trace(step) : Reason::none;
  Inputs inputs = Inputs::unchecked;
  if (reason == Reason::none && signature.traced) {
    const bool may_hold_poison =
        std::ranges::any_of(step.targets, [](const Target& target) { return target.operand.buffer->may_hold_poison; });
    inputs = may_hold_poison ? scan_inputs(step, lock) : step.has_unchecked_input ? Inputs::unchecked : Inputs::clean;
    if (inputs == Inputs::poisoned && can_trace) reason = Reason::needed;
  }
  if (!can_trace) warn_of_freed_arguments(step);
  const bool is_timed = session_.ledger.has_timeline() || step.number % kLaunchesPerLookAtClock == 0;
  const bool verifies = reason == Reason::none && takes_red_zone_turn(step);

  // Most repeats leave nothing to do afterwards, and seldom fail, so they take the lock only once.
  if (reason == Reason::none && !verifies && !is_timed && signature.has_succeeded) {
    note_uses(step);
    lock.unlock();
    const bool launched = launcher.run();
    count_untraced(launched, inputs);
    return launched;
  }
  step.shape.hold();
  lock.unlock();

  const auto start = is_timed ? Clock::now() : Clock::time_point{};
  const bool traced = reason != Reason::none && traces_.trace(launch, launcher, step.shape, signature, stack,
                                                              step.number, step.stamp, reason == Reason::budget);
  const bool launched = traced || launcher.run();
  if (traced) {
    session_.count(Counter::launches_traced);
  } else {
    count_untraced(launched, inputs);
  }
  if (!launched) return false;

  lock.lock();
  signature.has_succeeded = true;
  if (traced) signature.trace_next = false;
  note_uses(step);
  if (is_timed) {
    session_.ledger.show_launch(stack, launch.name, {start, Clock::now()});
    traffic_.report_usage_if_due(start);
  }
  if (verifies || (reason != Reason::none && !traced && takes_red_zone_turn(step))) verify_red_zones(step, lock);
  return true;
}

AllocationPtr LaunchWatch::Step::share(const Allocation* buffer) const {
  for (const auto* list : {&reached, &shape.held}) {
    if (const auto held = std::ranges::find(*list, buffer, &AllocationPtr::get); held != list->end()) return *held;
  }
  return AllocationMap::share(buffer);
}

void LaunchWatch::count_untraced(bool launched, Inputs inputs) {
  session_.count(launched && inputs == Inputs::clean ? Counter::launches_scanned : Counter::launches_skipped);
}

// A fill on another stream, and the trace that will tell what this launch uses.
void LaunchWatch::await_earlier_checks(Step& step, std::unique_lock<std::mutex>& lock) {
  for (const LaunchOperand& operand : step.shape.operands) {
    if (!traffic_.reuse.must_await_fill(*operand.buffer, step.stamp)) continue;
    step.shape.hold();
    traffic_.reuse.await_fill(*operand.buffer, step.launch.queue, step.stamp, lock);
  }
  Signature& signature = *step.signature;
  const auto under_way = signature.trace_under_way.lock();
  if (!under_way) {
    signature.trace_under_way.reset();
  } else if (!signature.traced) {
    step.shape.hold();
    lock.unlock();
    session_.patience.wait_for(*under_way);
    lock.lock();
    session_.pending.judge_all();
  }
}

// What must be known before the kernel can start, since another thread may act on a flag that it sets.
void LaunchWatch::note_launch_ahead(const Step& step) {
  const bool is_stock = step.stack->is_stock() || is_header_library_kernel(step.launch.name);
  session_.room.launched(session_.order, step.stamp, step.launch.queue.backend, is_stock ? 0 : step.launch.blocks);
  if (is_stock) return;
  const Signature& signature = *step.signature;
  const auto is_in_reach_of_host = [](const Allocation* buffer) {
    return buffer != nullptr && buffer->is_live() && buffer->space != Space::device;
  };
  if (signature.reaches_host || std::ranges::any_of(step.shape.operands, is_in_reach_of_host, &LaunchOperand::buffer) ||
      std::ranges::any_of(signature.reached, is_in_reach_of_host,
                          [](const Signature::Reached& each) { return each.buffer.lock().get(); })) {
    traffic_.flights.host_is_shared_with(step.stamp);
  }
}

// A cast of a buffer that nothing has written needs no scan and no trace, once one has shown what comes of it.
void LaunchWatch::pass_on_cast_poison(const Step& step) {
  Signature& signature = *step.signature;
  const auto is_unwritten_input = [&](const LaunchOperand& operand) {
    const Use* use = signature.use_at(operand.place);
    return use != nullptr && use->read && operand.was_fresh && operand.buffer->was_poisoned;
  };
  if (std::ranges::none_of(step.shape.operands, is_unwritten_input)) return;
  for (const LaunchOperand& operand : step.shape.operands) {
    const Use* use = signature.use_at(operand.place);
    if (use != nullptr && use->written && (signature.cast_poison.is_nan || operand.was_fresh))
      operand.buffer->note_cast_poison(signature.cast_poison, step.stamp);
  }
}

void LaunchWatch::note_uses(const Step& step) {
  Signature& signature = *step.signature;
  for (const LaunchOperand& operand : step.shape.operands) {
    const auto& [buffer, pointer, is_whole_argument, was_fresh, place] = operand;
    buffer->used_launch = step.number;
    const Use* use = signature.use_at(place);
    if (use != nullptr && use->read && was_fresh && buffer->unpoisoned && buffer->site != nullptr) {
      signature.wait_for_next_scan |= buffer->site->suspect();
    }
    if (was_fresh) note_first_use(*buffer, step.stack);
    if (use == nullptr || use->written) buffer->fresh = false;

    // A buffer that a trace saw untouched may still be used by the tensor copy engine, or on another path.
    const bool is_seen = use != nullptr && use->is_certain(operand, step.shape);
    if (is_seen && use->written) buffer->written_at = step.stack;
    const bool replaces = is_seen && use->replaces_all && !use->read;
    traffic_.used(*buffer,
                  {.may_read = !replaces,
                   .may_write = !is_seen || use->written,
                   .is_certain = is_seen || (use == nullptr && is_whole_argument),
                   .is_argument = is_whole_argument,
                   .replaces = replaces ? buffer->whole() : Extent{}},
                  step.stamp, step.stack);
  }
  if (signature.cast_poison.mask != 0) pass_on_cast_poison(step);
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
  if (Signature* known = signatures_by_hash_.get(shape.signature)) return *known;
  const uint64_t hash = ++variants_by_site_[shape.site] <= kMaxVariantsPerSite
                            ? shape.signature
                            : mix(mix(shape.site, shape.operands.size()), shape.has_freed_operand ? 1 : 0);
  Signature*& signature = signatures_by_hash_[hash];
  if (signature == nullptr) signature = &signatures_.emplace_back();
  return *signature;
}

void LaunchWatch::find_targets(Step& step) {
  static constexpr Use kUnknown;
  Signature& signature = *step.signature;
  const auto consider = [&](const LaunchOperand& operand, const Use& use, bool is_argument) {
    const Allocation& buffer = *operand.buffer;
    step.has_unchecked_input |= use.read && buffer.unpoisoned && buffer.is_live();
    if (buffer.may_hold_poison || buffer.red_zone_armed) step.targets.push_back({operand, use, is_argument});
  };
  step.has_unchecked_input = signature.reaches_too_many;
  bool is_surprise = false;
  bool twins_differ = false;
  for (const LaunchOperand& operand : step.shape.operands) {
    const Allocation& buffer = *operand.buffer;
    const Use* use = signature.use_at(operand.place);
    consider(operand, use != nullptr ? *use : kUnknown, true);
    if (use == nullptr) {
      step.has_unchecked_input |= buffer.is_live() && (buffer.unpoisoned || buffer.may_hold_poison);
      is_surprise |= buffer.is_live() && buffer.may_hold_poison && (buffer.site == nullptr || !buffer.site->is_routine);
    } else if (use->is_certain(operand, step.shape)) {
      is_surprise |= !buffer.is_live();
    } else {
      twins_differ |= use->twin.has_value();
    }
  }
  // For these launches the signature does not tell.
  if (step.shape.is_stock && signature.traced) {
    if (is_surprise) signature.trace_next |= std::has_single_bit(++signature.surprises);
    if (twins_differ) signature.trace_next |= !std::exchange(signature.has_told_twins_apart, true);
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
      consider({buffer.get(), buffer->address, false}, use, false);
      step.reached.push_back(buffer);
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
    AllocationPtr held;
    Target target;
    Extent reads;
    uint32_t generation;
  };
  Signature& signature = *step.signature;
  const Queue& queue = step.launch.queue;
  std::vector<Suspect> suspects;
  std::vector<Job> jobs;
  uint64_t bytes = 0;
  bool complete = !step.has_unchecked_input;
  bool reads_untouched_poison = false;
  bool is_paid = false;
  bool is_routine = true;
  for (const Target& target : step.targets) {
    Allocation& buffer = *target.operand.buffer;
    const Use& use = target.use;
    if (!buffer.is_live() || (use.written && !use.read) || (buffer.fresh && signature.cast_poison.mask != 0)) continue;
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
    jobs.push_back(buffer.scan_of(is_worth_scanning_whole(buffer, use, reads) ? buffer.whole() : reads));
    suspects.push_back({step.share(&buffer), target, reads, buffer.generation});
    bytes += jobs.back().extent.bytes();
    reads_untouched_poison |= use.read && buffer.fresh && step.shape.is_stock;
    is_paid |= use.read && std::exchange(buffer.scan_is_paid, false);
    is_routine &= !use.read || (buffer.site != nullptr && buffer.site->is_routine && buffer.cast_poison.mask == 0);
  }
  if (jobs.empty()) return complete ? Inputs::clean : Inputs::unchecked;

  // Waiting for the answer lets this very launch be traced. Without it, poison earns the next launch that wait.
  Budget& budget = session_.scan_budget;
  const Seconds cost = Budget::cost_of_job(bytes);
  const bool waits = std::exchange(signature.wait_for_next_scan, false) || reads_untouched_poison ||
                     (!is_routine && budget.has_credit() && budget.allows(signature.scan_turn, cost));
  if (!waits && !is_paid && !budget.allows_without_credit(signature.scan_turn, cost)) return Inputs::unchecked;
  step.shape.hold();
  lock.unlock();
  const std::shared_ptr<ScanTicket> ticket = queue.backend->submit(queue.stream, jobs);
  const bool answered = ticket && waits && session_.patience.wait_for(*ticket);
  lock.lock();
  if (!ticket) return Inputs::unchecked;

  const auto finds_poison = [ticket, suspects, jobs, &signature, answered] {
    bool found = false;
    for (size_t i = 0; i < suspects.size(); ++i) {
      const auto& [held, target, reads, generation] = suspects[i];
      Allocation& buffer = *held;
      const ScanResult& scan = ticket->result(i);
      if (!holds_poison(scan, jobs[i].extent)) {
        if (jobs[i].extent.bytes() == buffer.bytes && buffer.generation == generation) buffer.note_no_poison();
        continue;
      }
      const bool in_the_way = scan.counts.first < reads.end() && scan.counts.end > reads.address;
      Use* use = target.is_argument ? signature.use_at(target.operand.place) : nullptr;
      if (use == nullptr) {
        found |= in_the_way && std::has_single_bit(signature.launches);
        continue;
      }
      found |= in_the_way;
      if (in_the_way && buffer.site != nullptr) buffer.site->suspect();
      use->has_poison_beside_reads = true;
      if (answered && in_the_way && signature.cast_poison.mask == 0) {
        use->false_leads = std::min(use->false_leads + 1, 10U);
        use->next_scan = signature.launches + (uint64_t{1} << 2 * (use->false_leads - 1));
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

// Managed memory is left until it is freed: a look at it would move its page.
bool LaunchWatch::risks_red_zone(const Step& step, const Target& target) {
  const Allocation& buffer = *target.operand.buffer;
  return buffer.red_zone_armed && buffer.is_live() && buffer.space == Space::device &&
         step.launch.queue.reaches(buffer) && (!step.signature->traced || target.use.written) &&
         is_safe_to_touch(buffer, target.use);
}

bool LaunchWatch::takes_red_zone_turn(const Step& step) {
  return std::ranges::any_of(step.targets, [&](const Target& target) { return risks_red_zone(step, target); }) &&
         session_.red_zone_budget.allows(step.signature->red_zone_turn, Budget::cost_of_job(0));
}

void LaunchWatch::verify_red_zones(const Step& step, std::unique_lock<std::mutex>& lock) {
  Signature& signature = *step.signature;
  const Queue& queue = step.launch.queue;
  std::vector<AllocationPtr> buffers;
  std::vector<Job> jobs;
  for (const Target& target : step.targets) {
    if (!risks_red_zone(step, target) || jobs.size() == kMaxJobs) continue;
    const AllocationPtr buffer = step.share(target.operand.buffer);
    if (std::ranges::count(buffers, buffer) != 0) continue;
    buffers.push_back(buffer);
    jobs.push_back({Job::Kind::verify, session_.tags.red_zone, buffer->red_zone_extent()});
  }
  if (jobs.empty()) return;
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
      if (!name.empty()) finding.kernel = KernelPlace{.name = name, .strays_by_write = true};
      session_.reporter.report(std::move(finding));
      signature.trace_next = true;
    }
  };
  session_.pending.add(queue.backend, ticket, judge);
}

void LaunchWatch::warn_of_freed_arguments(const Step& step) {
  if (!step.shape.has_freed_operand || step.stack->origin != Origin::program) return;
  for (const auto& [buffer, pointer, is_whole_argument, was_fresh, place] : step.shape.operands) {
    if (buffer->life != Life::held || !is_whole_argument || pointer != buffer->address) continue;
    Finding finding("use-after-free"_check, step.stack, "a kernel was given a pointer to memory that was freed",
                    "keep the buffer until its last use. A graph keeps the addresses that it was built with.");
    finding.severity = Severity::warning;
    finding.notes.emplace_back("The launch could not be traced, so it is not known whether the pointer was followed.");
    session_.reporter.report(finding.about(*buffer));
  }
}

void LaunchWatch::device_failed(const Backend& backend, const Failure& failure, LaunchEnd end, const Stack* stack) {
  const std::lock_guard lock(session_.mutex);
  if (!failed_devices_.insert(&backend).second) return;
  const TraceWatch::Crash crash = traces_.device_failed(backend, end);
  if (crash.explained) return;
  const Stack* culprit = crash.launch != nullptr ? crash.launch : stack != nullptr ? stack : last_launch_;
  Finding finding = cuda_error(failure, culprit);
  if (culprit != last_launch_) finding.last_launch_at = last_launch_;
  session_.reporter.report(std::move(finding));
}

}  // namespace gpucheck
