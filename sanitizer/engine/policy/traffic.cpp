#include "engine/policy/traffic.hpp"

#include <algorithm>

#include "engine/checks/transfer_guard.hpp"

namespace gpucheck {
namespace {

using Yield = StallWatch::Yield;

constexpr Seconds kLongestReportPeriod{600};
constexpr size_t kMaxAdvice = 64;
constexpr uint64_t kMaxSignalBytes = 4096;

Yield yield_of(const CopyPlan& plan) {
  if (plan.is_download()) return plan.bytes() <= CopyMeter::kSmallBytes ? Yield::small_download : Yield::anything;
  if ((plan.activity() == Activity::pageable_uploads && !plan.copy.deferred) ||
      (plan.is_upload() && plan.copy.reads_at_once))
    return Yield::pageable_upload;
  if (plan.is_upload()) return Yield::pinned_upload;
  return plan.to.space() == Space::device ? Yield::nothing : Yield::anything;
}

// Whether CUDA promises that the stream's earlier work has ended when the call returns.
bool waits_for_stream(const CopyPlan& plan) {
  const bool blocking = plan.copy.blocking && !plan.copy.is_emulated;
  if (plan.activity() == Activity::pageable_downloads) return blocking || !plan.copy.deferred;
  return blocking && (plan.is_upload() || plan.to.space() != Space::device);
}

}  // namespace

void Traffic::used(Allocation& buffer, const BufferUse& use, Stamp work, const Stack* stack) {
  if (use.may_read) ContentWatch::was_read(buffer);
  if (use.may_write) contents.was_written(buffer, use.writes, use.replaces);
  // Data can have the very NaN that a cast made of poison, so the pattern goes as soon as none of that can be left.
  const bool ends_cast_poison = buffer.cast_poison.is_nan ? use.replaces.row_bytes == buffer.bytes : use.may_write;
  if (ends_cast_poison && work.tick != buffer.cast_tick) buffer.cast_poison = {};
  if (use.is_certain) buffer.is_in_cache = false;
  if (buffer.space != Space::device) stalls.queued(work, Yield::anything);
  if (!buffer.is_live()) return;
  if (buffer.space == Space::pinned && (use.is_certain || use.is_argument)) flights.host_is_shared_with(work);
  if (use.is_certain) reuse.used(buffer, work, stack);
}

void Traffic::host_work_queued(Queue queue) {
  const Stamp work = session_.order.issue(queue);
  stalls.queued(work, Yield::anything);
  flights.host_is_shared_with(work);
}

void Traffic::unknown_work_queued(Queue queue) {
  contents.unseen_launch();
  session_.order.stream_waits(queue, session_.order.everything());
  host_work_queued(queue);
}

void Traffic::place_in_order(CopyPlan& plan, Lock& lock) {
  plan.stamp = session_.order.issue(plan.copy.queue);
  for (const AllocationPtr& buffer : {plan.to.allocation, plan.from.allocation}) {
    if (!buffer) continue;
    reuse.await_fill(*buffer, plan.copy.queue, plan.stamp, lock);
    plan.may_signal_kernel |=
        !plan.copy.is_emulated && plan.bytes() <= kMaxSignalBytes && reuse.is_in_use_elsewhere(*buffer, plan.stamp);
  }
  // The CPU can stand in for most scans, so it is worth asking the device only when none may be lost.
  const Queue& queue = plan.copy.queue;
  plan.has_room = !plan.may_signal_kernel &&
                  (session_.traces_all ? session_.finds_room(queue, plan.stamp, lock)
                                       : session_.room.is_certain(session_.order, *queue.backend, plan.stamp));
  if (plan.may_signal_kernel && !plan.is_download()) session_.room.kernel_was_signalled();
  // Another thread may be polling what is written, and act on it before this call returns.
  if (plan.to.space() == Space::pinned && !plan.is_download()) flights.host_is_shared_with(plan.stamp);
}

void Traffic::before_copy(CopyPlan& plan, Lock& lock) {
  const Queue& queue = plan.copy.queue;
  if (plan.copy.is_memset) return;
  if (plan.is_upload() || plan.is_download()) contents.before(plan, lock);
  CopyMeter& meter = session_.ledger.meter(plan.activity(), plan.stack, plan.bytes());
  meter.read_stopwatch();
  if (plan.copy.deferred || !meter.wants_sample(plan.bytes())) return;
  lock.unlock();
  plan.stopwatch = queue.backend->start_stopwatch(queue.stream);
  lock.lock();
}

void Traffic::use_sides_of(CopyPlan& plan, Lock& lock) {
  for (const AllocationPtr& buffer : {plan.to.allocation, plan.from.allocation}) {
    if (!buffer || !buffer->is_live()) continue;
    buffer->is_in_cache = false;
    reuse.used(*buffer, plan.stamp, plan.stack);
  }
  if (plan.is_upload() || plan.is_download()) return contents.after(plan, lock);
  if (plan.from.allocation) ContentWatch::was_read(*plan.from.allocation);
  if (plan.to.allocation) contents.was_written(*plan.to.allocation, plan.copy.to.extent, plan.replaced());
}

void Traffic::after_copy(CopyPlan& plan, Lock& lock) {
  const Activity kind = plan.activity();
  const bool waits = waits_for_stream(plan);
  const bool crosses = plan.is_upload() || plan.is_download();
  stalls.queued(plan.stamp, yield_of(plan), plan.call.length());
  if (!plan.copy.is_memset) {
    const bool holds_host = waits || kind == Activity::pageable_uploads || plan.bytes() <= CopyMeter::kSmallBytes;
    session_.ledger.meter(kind, plan.stack, plan.bytes())
        .add(plan.bytes(), plan.call.length(), holds_host, std::move(plan.stopwatch));
    session_.ledger.copied(kind, plan.stack, plan.bytes(), plan.call);
    small_copies_.copied(plan);
  }
  if (crosses) {
    const auto what = [&] {
      return fmt::format("{} of {}", plan.is_upload() ? "an upload" : "a download", count_of(plan.bytes(), "byte"));
    };
    if (auto breach = check_transfer_guard("redundant-transfer"_check, plan.stack, what)) {
      session_.reporter.report(std::move(*breach));
    }
  }
  if (waits) {
    waited({Wait::Kind::copy, plan.stack, {plan.call.end, plan.call.end}, plan.copy.is_emulated},
           session_.order.frontier(plan.copy.queue));
  } else if (crosses && plan.host_place().space() == Space::pinned && !plan.copy.is_emulated &&
             !(plan.is_upload() && plan.copy.reads_at_once)) {
    flights.launched(plan);
  }
  use_sides_of(plan, lock);
  report_usage_if_due(plan.call.end);
}

void Traffic::emulated_copy_ended(CopyPlan& plan) {
  session_.ledger.meter(plan.activity(), plan.stack, plan.bytes()).extend_last(plan.call.length());
  if ((plan.is_upload() || plan.is_download()) && plan.host_place().space() == Space::pinned) flights.launched(plan);
}

void Traffic::waited(const Wait& wait, const Order::Frontier& awaited) {
  session_.order.host_waited(awaited);
  if (!flights.empty()) flights.land(wait.stack);
  if (wait.kind == Wait::Kind::query) return;
  stalls.waited(wait.stack, wait.call, awaited, wait.kind == Wait::Kind::free, wait.is_emulated);
  if (wait.kind == Wait::Kind::copy) return;
  session_.ledger.waited(wait.stack, wait.call);
  const auto what = [&] {
    return wait.kind == Wait::Kind::free ? "a free that waits for the device" : "a wait for the device";
  };
  if (auto breach = check_transfer_guard("redundant-sync"_check, wait.stack, what)) {
    session_.reporter.report(std::move(*breach));
  }
  report_usage_if_due(wait.call.end);
}

Usage Traffic::usage() {
  Usage usage = session_.ledger.usage(Clock::now());
  contents.advise(usage.advice);
  stalls.advise(usage.advice);
  small_copies_.advise(usage.advice);
  std::ranges::sort(usage.advice, std::greater{}, [](const Advice& advice) { return advice.cost.time; });
  if (usage.advice.size() > kMaxAdvice) usage.advice.erase(usage.advice.begin() + kMaxAdvice, usage.advice.end());
  return usage;
}

void Traffic::forget() {
  flights.land_all();
  contents.forget();
  stalls.forget();
  small_copies_.forget();
}

void Traffic::report_usage_if_due(Clock::time_point now) {
  const Seconds time = session_.ledger.run_time(now);
  if (time < next_report_) return;
  next_report_ = time + std::min(time, kLongestReportPeriod);
  session_.sink.usage(usage());
}

}  // namespace gpucheck
