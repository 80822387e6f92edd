#include "engine/policy/operation_watch.hpp"

#include "engine/checks/overwritten.hpp"
#include "engine/probes/unwritten.hpp"

namespace gpucheck {

Allocation* OperationWatch::buffer_of(const Operation& operation, const Operand& operand, const Stack* stack,
                                      AllocationPtr& held, bool& faulty) {
  Allocation* listed = session_.allocations.peek(operand.extent.address);
  if (listed != nullptr && listed->is_live() && listed->space == Space::device && operand.extent.end() <= listed->end())
    return listed;
  if (!operand.is_certain) return listed != nullptr && listed->is_live() ? listed : nullptr;

  CopyPlace place{held = session_.locate(operand.extent.address)};
  if (held) place.usable_end = session_.usable_end(*held, operand.extent.end());
  const bool reads_pageable = operation.queue.backend != nullptr && operation.queue.backend->reads_pageable_memory();
  std::optional<Finding> fault = check_operand_place(operation.name, operand, place, reads_pageable, stack);
  if (!fault) return held.get();
  faulty |= fault->severity == Severity::error;
  if (held && operand.writes) held->red_zone_armed = held->freed_fill = false;
  fault->launch = session_.launches() + 1;
  session_.reporter.report(std::move(*fault));
  return nullptr;
}

OperationWatch::Outcome OperationWatch::check(const Operation& operation, const Stack* stack) {
  const Queue& queue = operation.queue;
  const uint64_t launch = session_.launches() + 1;
  std::vector<Input> inputs;
  boost::container::small_vector<std::pair<AllocationPtr, Extent>, 4> outputs;
  uint64_t bytes = 0;
  bool faulty = false;
  bool is_paid = operation.is_paid;
  bool complete = !operation.is_partial;

  std::unique_lock lock(session_.mutex);
  session_.pending.judge_oldest();
  // Other operations only describe launches, which are seen by themselves.
  const bool is_whole_story = queue.backend != nullptr && (operation.is_blas || operation.is_emulated);
  const Stamp stamp = is_whole_story ? traffic_.work_queued(queue) : Stamp{};
  if (is_whole_story) session_.ledger.launched(stack);
  if (is_whole_story && operation.is_partial) traffic_.contents.unseen_launch();
  if (is_whole_story && session_.ledger.has_timeline()) {
    const auto now = Clock::now();
    session_.ledger.show_launch(stack, operation.name, {now, now});
  }
  for (Operand operand : operation.operands) {
    if (operand.extent.empty()) continue;
    operand.extent = operand.extent.simplified();
    AllocationPtr held;
    Allocation* found = buffer_of(operation, operand, stack, held, faulty);
    if (found == nullptr) continue;
    Allocation& buffer = *found;
    // The lock is let go before the last use of these.
    if (!held && (operand.writes || buffer.may_hold_poison || buffer.fill_is_queued))
      held = AllocationMap::share(found);
    buffer.used_launch = launch;
    if (operand.writes) outputs.emplace_back(held, operand.extent);
    if (is_whole_story) {
      traffic_.reuse.await_fill(buffer, queue, stamp, lock);
      if (!operand.writes || operand.reads)
        traffic_.used(buffer, {.may_write = !operand.reads || operand.writes}, stamp, stack);
    }
    if (!operand.reads) continue;
    suspect_if_untouched(buffer);
    complete &= !buffer.unpoisoned && (!buffer.may_hold_poison || queue.reaches(buffer));
    if (buffer.may_hold_poison && queue.reaches(buffer)) {
      bytes += operand.extent.bytes();
      is_paid |= std::exchange(buffer.scan_is_paid, false);
      inputs.push_back({operand, held, buffer.generation, buffer.written_at, buffer.cast_poison});
    }
  }
  if (!inputs.empty() && !operation.is_emulated && !is_paid &&
      !sites_[stack].take(session_.scan_budget, Budget::cost_of_job(bytes))) {
    inputs.clear();
    complete = false;
  }
  for (const auto& [buffer, extent] : outputs) {
    if (queue.backend == nullptr || faulty) break;
    if (is_whole_story) traffic_.used(*buffer, {.may_read = false, .replaces = extent, .writes = extent}, stamp, stack);
    if (operation.is_blas && buffer->fresh && buffer->site != nullptr && extent.bytes() == buffer->bytes) {
      buffer->site->is_routine = true;
    }
    if (operation.is_blas) buffer->note_write(extent, stack);
    // On a GPU, the tracer must still see that the buffer was untouched; the launch itself clears the flag.
    if (!operation.is_emulated) continue;
    buffer->fresh = false;
    buffer->written_at = stack;
    emulated_outputs_[std::this_thread::get_id()].push_back(buffer);
  }
  lock.unlock();

  for (size_t start = 0; start < inputs.size(); start += kMaxJobs) {
    const auto part = std::span(inputs).subspan(start, std::min<size_t>(kMaxJobs, inputs.size() - start));
    complete &= scan(operation, {part.begin(), part.end()}, stack, launch);
  }
  if (operation.is_emulated) session_.collect();
  return faulty ? Outcome::faulty : complete ? Outcome::scanned : Outcome::unscanned;
}

bool OperationWatch::scan(const Operation& operation, std::vector<Input> inputs, const Stack* stack, uint64_t launch) {
  std::vector<Job> jobs;
  jobs.reserve(inputs.size());
  for (const Input& input : inputs) jobs.push_back({Job::Kind::scan, 0, input.operand.extent, input.cast_poison});
  const std::shared_ptr<ScanTicket> ticket = operation.queue.backend->submit(operation.queue.stream, jobs);
  if (!ticket) return false;

  const auto judge = [=, this, inputs = std::move(inputs), name = std::string(operation.name),
                      is_blas = operation.is_blas](bool done) {
    for (size_t i = 0; done && i < inputs.size(); ++i) {
      const auto& [operand, buffer, generation, written_at, cast_poison] = inputs[i];
      const ScanResult& result = ticket->result(i);
      if (!holds_poison(result, operand.extent)) {
        const bool whole = operand.extent.bytes() >= buffer->payload().bytes();
        if (whole && buffer->generation == generation) buffer->note_no_poison();
      } else if (is_blas || !is_struct_padding(result, operand.extent)) {
        Finding finding = unwritten_operand(name, operand, *buffer, result.counts, stack);
        finding.launch = buffer->reported_launch = launch;
        finding.last_written_at = written_at;
        finding.buffer->unwritten = result;
        session_.report_poison(std::move(finding), *buffer);
      }
    }
  };
  const std::lock_guard lock(session_.mutex);
  session_.pending.add(operation.queue.backend, ticket, judge);
  return true;
}

void OperationWatch::verify_emulated_outputs() {
  const std::lock_guard lock(session_.mutex);
  const auto outputs = emulated_outputs_.extract(std::this_thread::get_id());
  if (outputs.empty()) return;
  for (const AllocationPtr& buffer : outputs.mapped()) {
    if (!buffer->is_live() || !buffer->red_zone_armed || buffer->allocator != Allocator::emulated) continue;
    // An overrun starts at the near end. The rest of the red zone is checked when the buffer is freed.
    const Job job{
        Job::Kind::verify, session_.tags.red_zone, {buffer->end(), std::min<uint64_t>(buffer->red_zone, 256)}};
    const ScanCounts damage = buffer->backend->submit(nullptr, {&job, 1})->result(0).counts;
    if (damage.found == 0) continue;
    buffer->red_zone_armed = false;
    session_.reporter.report(red_zone_overwritten(*buffer, damage, buffer->written_at));
  }
}

uint64_t OperationWatch::unwritten_bytes(const Extent& extent, Queue queue) {
  {
    const std::lock_guard lock(session_.mutex);
    const AllocationPtr buffer = session_.allocations.find(extent.address);
    if (!buffer || !buffer->is_live() || !queue.reaches(*buffer) || extent.end() > buffer->end()) return 0;
  }
  const Job job{Job::Kind::scan, 0, extent};
  const std::shared_ptr<ScanTicket> ticket = queue.backend->submit(queue.stream, {&job, 1});
  if (!ticket || !ticket->wait(std::chrono::minutes(10))) return 0;
  return holds_poison(ticket->result(0), extent) ? 4 * ticket->result(0).counts.found : 0;
}

}  // namespace gpucheck
