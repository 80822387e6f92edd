#include "engine/policy/error_watch.hpp"

#include <algorithm>

#include "engine/checks/out_of_memory.hpp"

namespace gpucheck {

void ErrorWatch::failed(const Failure& failure, const Stack* stack) {
  // A library that fails for good says so in its own status.
  if (stack->origin == Origin::vendor) return;
  if (failure.kind == Failure::Kind::launch) return launch_failed(failure, stack, {});
  if (failure.kind != Failure::Kind::allocation) {
    bad_pointer_was_used(false);
    session_.reporter.report(cuda_error(failure, stack));
    return;
  }
  Finding finding = cuda_error(failure, stack);
  if (failure.device != nullptr) {
    const auto is_there = [&](const Allocation& buffer) {
      return buffer.is_live() && buffer.backend == failure.device && buffer.space == Space::device &&
             buffer.allocated_at != nullptr;
    };
    const std::lock_guard lock(session_.mutex);
    session_.pending.judge_all();
    uint64_t pool_bytes = 0;
    for (const AllocationPtr& buffer : session_.allocations.outer(is_there))
      pool_bytes += buffer->is_pool ? buffer->bytes : 0;
    explain_out_of_memory(finding, session_.allocations.innermost(is_there), pool_bytes, session_.ledger);
  }
  const std::optional<size_t> id = session_.reporter.hold(std::move(finding));
  const std::lock_guard lock(mutex_);
  if (id && std::ranges::count(allocations_, *id) == 0) allocations_.push_back(*id);
  recovered_allocation_.reset();
  failed_at_ = stack;
  launches_at_failure_ = session_.launches();
  was_retried_ = false;
  holds_any_ = true;
}

void ErrorWatch::launch_failed(const Failure& failure, const Stack* stack, LaunchIdentity launch) {
  if (stack->origin == Origin::vendor) return;
  const std::optional<size_t> id = session_.reporter.hold(cuda_error(failure, stack));
  const std::lock_guard lock(mutex_);
  if (!id) return;
  std::erase_if(launches_, [&](const HeldLaunch& held) { return held.id == *id; });
  launches_.push_back({*id, launch});
  holds_any_ = true;
}

bool ErrorWatch::holds_allocation_failure() {
  const std::lock_guard lock(mutex_);
  return !allocations_.empty();
}

void ErrorWatch::allocation_succeeded(const Stack* stack) {
  if (!holds_any_) return;
  const std::lock_guard lock(mutex_);
  was_retried_ |= stack == failed_at_;
  for (const size_t id : allocations_) session_.reporter.withdraw(*(recovered_allocation_ = id));
  allocations_.clear();
  holds_any_ = !launches_.empty();
}

void ErrorWatch::launch_succeeded(LaunchIdentity launch) {
  if (!holds_any_) return;
  const std::lock_guard lock(mutex_);
  for (const HeldLaunch& held : launches_) {
    if (held.fetched || held.identity == launch) {
      session_.reporter.withdraw(held.id);
    } else {
      session_.reporter.release(held.id);
    }
  }
  launches_.clear();
  holds_any_ = !allocations_.empty();
}

void ErrorWatch::error_was_fetched() {
  const std::lock_guard lock(mutex_);
  for (HeldLaunch& held : launches_) held.fetched = true;
}

void ErrorWatch::results_were_fetched() {
  if (!holds_any_) return;
  const std::lock_guard lock(mutex_);
  for (const HeldLaunch& held : launches_) session_.reporter.release(held.id);
  launches_.clear();
}

void ErrorWatch::bad_pointer_was_used(bool was_null) {
  const std::lock_guard lock(mutex_);
  for (const size_t id : allocations_) session_.reporter.release(id);
  if (was_null && allocations_.empty() && recovered_allocation_) session_.reporter.release(*recovered_allocation_);
  allocations_.clear();
}

void ErrorWatch::program_ends(int status) {
  const std::lock_guard lock(mutex_);
  for (const size_t id : allocations_) {
    if (status != 0) session_.reporter.release(id);
  }
  // Another allocation that happened to succeed is no recovery, if the program then gave up without doing any work.
  if (status != 0 && recovered_allocation_ && !was_retried_ && session_.launches() == launches_at_failure_) {
    session_.reporter.release(*recovered_allocation_);
  }
  for (const HeldLaunch& held : launches_) {
    if (status != 0 || !held.fetched) session_.reporter.release(held.id);
  }
}

}  // namespace gpucheck
