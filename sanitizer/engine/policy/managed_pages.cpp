#include "engine/policy/managed_pages.hpp"

#include <algorithm>
#include <utility>

namespace gpucheck {
namespace {

// Each turn costs two calls to mprotect and a wait for the device.
constexpr int kTurnsForPoison = 16, kTurnsForRace = 8;
constexpr size_t kMaxUnfinished = 64;
// A look at more would move pages that the program may never have wanted on the host.
constexpr uint64_t kMaxSearchedBytes = 64 << 20;
// Less may be the padding of a struct.
constexpr uint64_t kTellingBytes = 16;

constexpr const char* kUnwatchedNote = "The CPU's use of some managed buffers was not watched.";

Extent pages_around(const Extent& bytes) {
  const Address first = bytes.address / kHostPageBytes * kHostPageBytes;
  return {first, round_up(bytes.end(), kHostPageBytes) - first};
}

bool is_all(uint32_t tag, Address from, Address to) {
  return from < to && std::ranges::all_of(std::span(pointer_to<const uint32_t>(from), (to - from) / sizeof tag),
                                          [tag](uint32_t word) { return word == tag; });
}

}  // namespace

void ManagedPages::on(const Allocated& allocated) {
  const Allocation& buffer = allocated.buffer;
  if (buffer.space != Space::managed || !buffer.is_checked || !events.wanted<ManagedRace, ManagedPoisonRead>()) return;
  if (lock_free.has_unseen_io)
    return reporter.note("The CPU's use of managed memory was not watched, since MPI or a library for I/O may use it.",
                         false);
  user_ = std::this_thread::get_id();
  const auto free =
      std::ranges::find_if(watched_, [](const Watched& each) { return each.closed.empty() && !each.is_live(); });
  if (free == watched_.end()) return reporter.note(kUnwatchedNote);
  *free = {model.allocations.find(buffer.address), events.wanted<ManagedPoisonRead>() ? kTurnsForPoison : 0};
  lock_free.has_managed = true;
}

// A kernel that deals in flags may tell the host that it, and all before it, have come far enough.
void ManagedPages::launching(const LaunchStep& step) {
  if (!lock_free.has_managed || !events.wanted<ManagedRace>()) return;
  const FlagUse flags = step.launcher.flag_use();
  const auto is_pinned = [](const LaunchOperand& operand) { return operand.buffer->space == Space::pinned; };
  if (flags.may_wait || flags.may_signal || std::ranges::any_of(step.shape.operands, is_pinned))
    return unfinished_.clear();
  const auto is_managed = [](const LaunchOperand& operand) { return operand.buffer->space == Space::managed; };
  if (step.reason == TraceReason::none || std::ranges::none_of(step.shape.operands, is_managed)) return;
  step.notes.get<Use>() = {step.stamp, step.stack, step.launch.name, lock_free.untold_waits};
}

void ManagedPages::on(const TraceBegins& trace) {
  if (trace.notes.find<Use>() != nullptr) was_traced_ = trace.request.records_footprints = true;
}

void ManagedPages::on(const TraceEnded& ended) {
  Use use = ended.notes.take<Use>();
  // A trace that is read later may have been followed by anything.
  if (use.stack == nullptr || !was_traced_) return;
  for (const Footprint& footprint : ended.footprints) {
    use.buffer = ended.buffers[footprint.region()];
    if (use.buffer->space != Space::managed || footprint.is_of_one_grid()) continue;
    use.bytes = std::make_shared<TracedBytes>(footprint, use.buffer->bytes);
    if (unfinished_.size() == kMaxUnfinished) unfinished_.erase(unfinished_.begin());
    unfinished_.push_back(use);
    turns_for_race_ = kTurnsForRace;
  }
}

void ManagedPages::on(const CallEnded&) {
  std::erase_if(unfinished_, [&](const Use& use) { return model.order.is_awaited(use.work); });
  const auto some = std::ranges::find_if(watched_, &Watched::is_live);
  lock_free.has_managed = some != watched_.end();
  const bool for_poison = std::ranges::any_of(watched_, &Watched::wants_turn) && model.order.is_all_awaited();
  const bool for_race = !unfinished_.empty() && turns_for_race_ > 0;
  turns_for_race_ -= for_race ? 1 : 0;
  if (some == watched_.end() || !(was_traced_ || for_race || for_poison) || !is_alone())
    return void(was_traced_ = false);
  // The engine's wait is no order of the program's, so a kernel that it lets end still counts as unfinished.
  probes.ask_if_idle(*some->buffer->backend, true, [this, for_poison](bool is_idle) {
    probes.pending.collect();
    was_traced_ = false;
    if (is_idle) close_all(for_poison);
  });
}

bool ManagedPages::is_alone() const {
  int threads = 0;
  lock_free.threads.for_each([&](const HostThread& /*thread*/) { ++threads; });
  if (threads <= 1 && devices_ <= 1) return true;
  reporter.note("The CPU's use of managed memory was not watched while several threads or contexts used CUDA.");
  return false;
}

void ManagedPages::close_all(bool for_poison) {
  // In this order, since a new thread first lists itself and then looks at the flag.
  lock_free.is_managed_closed = true;
  if (!is_alone()) return;
  for (Watched& watched : watched_) {
    if (!watched.is_live()) continue;
    const bool has_turn = for_poison && watched.wants_turn();
    watched.turns_left -= has_turn ? 1 : 0;
    if (has_turn || std::ranges::count(unfinished_, watched.buffer, &Use::buffer) != 0)
      close(watched, watched.buffer->whole());
  }
}

void ManagedPages::close(Watched& watched, const Extent& bytes) {
  lock_free.has_ever_closed_pages = true;
  if (!model.addresses.close_pages(pages_around(bytes), true)) return void(reporter.count(Counter::races_unwatched));
  watched.closed = pages_around(bytes);
  lock_free.note_closed(slot_of(watched), watched.closed);
}

void ManagedPages::open(Watched& watched) {
  if (watched.closed.empty()) return;
  model.addresses.close_pages(std::exchange(watched.closed, {}), false);
  lock_free.note_opened(slot_of(watched));
  ++opened_;
}

void ManagedPages::open_all() {
  for (Watched& watched : watched_) open(watched);
  lock_free.is_managed_closed = false;
}

void ManagedPages::on(ClosedPageTouched& touch) {
  // Another thread of a parallel loop may have opened it just now.
  const auto is_near = [&](const Watched& each) {
    return each.is_live() && spans_meet(pages_around(each.buffer->whole()), touch.bytes);
  };
  if (opened_ != 0 && std::ranges::any_of(watched_, is_near)) touch.opened_lately = opened_;
  Watched* owner = nullptr;
  // Small buffers share pages.
  for (Watched& watched : watched_) {
    if (!spans_meet(watched.closed, touch.bytes)) continue;
    touch.was_closed = true;
    if (spans_meet(watched.buffer->whole(), touch.bytes)) owner = &watched;
    open(watched);
  }
  if (owner != nullptr && touch.stack != nullptr && !tell_race(*owner->buffer, touch) && !touch.wrote &&
      model.order.is_all_awaited()) {
    look_for_poison(*owner, touch);
  }
  if (touch.is_system_call && std::this_thread::get_id() != user_) spare_buffers_of(touch.bytes);
}

// Another thread's system call may still be under way when the next call to CUDA ends.
void ManagedPages::spare_buffers_of(const Extent& bytes) {
  for (Watched& watched : watched_) {
    if (!watched.is_live() || !spans_meet(pages_around(watched.buffer->whole()), bytes)) continue;
    open(watched);
    watched = {};
    reporter.note(kUnwatchedNote);
  }
}

bool ManagedPages::tell_race(const Allocation& buffer, const ClosedPageTouched& touch) {
  const uint64_t offset = std::max(touch.bytes.address, buffer.address) - buffer.address;
  for (const Use& use : unfinished_) {
    if (use.buffer.get() != &buffer || use.untold_waits != lock_free.untold_waits) continue;
    for (const Touch kind : {Touch::write, Touch::atomic, Touch::read}) {
      if ((kind == Touch::read && !touch.wrote) || !KnownBytes(*use.bytes, kind).seems_to_hold(offset)) continue;
      events.publish(ManagedRace{buffer, buffer.address + offset, touch, use.stack, use.kernel, kind != Touch::read});
      return true;
    }
  }
  return false;
}

// The first access may well be to a written part, so the pages that are all poison are closed again.
void ManagedPages::look_for_poison(Watched& watched, const ClosedPageTouched& touch) {
  const Allocation& buffer = *watched.buffer;
  if (!buffer.contents.may_hold_poison() || !events.wanted<ManagedPoisonRead>()) return;
  const Address word = std::max(touch.bytes.address, buffer.address) / sizeof tags.fresh * sizeof tags.fresh;
  const Address end = std::min(buffer.end() / sizeof tags.fresh * sizeof tags.fresh, word + kMaxSearchedBytes);
  if (is_all(tags.fresh, word, std::min(word + kTellingBytes, end))) {
    watched.turns_left = 0;
    return void(events.publish(ManagedPoisonRead{buffer, word, touch.stack}));
  }
  const auto is_unwritten = [&](Address page) {
    return page + kHostPageBytes <= end && is_all(tags.fresh, page, page + kHostPageBytes);
  };
  Address first = round_up(touch.bytes.end(), kHostPageBytes);
  while (first < end && !is_unwritten(first)) first += kHostPageBytes;
  Address last = first;
  while (is_unwritten(last)) last += kHostPageBytes;
  if (first < last) close(watched, {first, last - first});
}

}  // namespace gpucheck
