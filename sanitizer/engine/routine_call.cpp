#include "engine/routine_call.hpp"

#include <algorithm>
#include <utility>

namespace gpucheck {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

// Through a framework's module and its wrappers, to the user's line.
constexpr size_t kKeyFrames = 6;

// The layers of a net share their keys, so all of the stacks of one have turned up by then, but for new ones.
constexpr uint32_t kSightingsCompared = 256;

// A prime, so that the timed calls do not keep step with a loop.
constexpr uint32_t kCallsPerTiming = 61;
constexpr double kWeightOfTiming = 1.0 / 32;
// A call that takes longer was interrupted, or waited for a probe, which the budget is charged for by itself.
constexpr Seconds kLongestBookkeeping{20e-6};

constinit thread_local uint64_t previous_kernel = 0;
constinit thread_local uint32_t calls_watched = 0;

// Reading is cheaper than writing, for what two threads share.
void set_flag(std::atomic<bool>& flag) {
  if (!flag) flag = true;
}

void count_call(Engine& engine, int64_t weight = 1) {
  const int64_t left = engine.lock_free.sleep.calls_left.fetch_sub(weight, kRelaxed);
  if (left > 0 && left <= weight) engine.tell(WatchEnds{});
}

}  // namespace

[[gnu::noinline]] RoutineCall::RoutineCall(Engine& engine, Kind kind, uint64_t what)
    : engine_(engine), state_(engine.lock_free.sleep), kind_(kind) {
  if (engine.lock_free.traces_all.load(kRelaxed)) return;
  const uint64_t place = mix(address_of(__builtin_frame_address(0)), engine.stacks.glance(kKeyFrames));
  habit_ = state_.habits.at(mix(mix(place, what), previous_kernel));
  if (kind == Kind::kernel) previous_kernel = what;

  const uint64_t ends_at_launch = engine.options.non_finite_from;  // for good; 0 if there is no such launch
  const bool is_new = habit_ == nullptr || habit_->sightings.load(std::memory_order_acquire) < SiteTurn::kFreeChecks;
  if (is_new || (ends_at_launch != 0 && state_.is_asleep() && engine.reporter.launches() + 1 >= ends_at_launch)) {
    engine.tell(Alerted{});
  } else if (state_.is_asleep()) {
    is_slept_ =
        !habit_->needs_engine && !(habit_->is_own_work && state_.watches_own_work) && !engine.lock_free.awaits_recovery;
  }
  if (!is_slept_) {
    host_sharings_ = state_.host_sharings;
    own_temporaries_met_ = state_.own_temporaries_met;
    if (++calls_watched % kCallsPerTiming == 0) timed_since_ = Clock::now();
  } else if (kind != Kind::block) {
    if (kind != Kind::transfer) state_.missed_launch.store(habit_->stack, kRelaxed);
    set_flag(state_.has_missed_work);
    set_flag(state_.needs_catch_up);
  }
}

void RoutineCall::count_cost() {
  const Seconds cost =
      std::min<Seconds>((Clock::now() - *std::exchange(timed_since_, {})) / weight_, kLongestBookkeeping);
  const Seconds mean = state_.call_cost;
  state_.call_cost = mean + kWeightOfTiming * (cost - mean);
}

void RoutineCall::watched(const Stack* stack) {
  if (habit_ == nullptr) return;
  Habit& habit = *habit_;
  // Without it, the host's accesses would look like races.
  if (state_.host_sharings != host_sharings_) habit.needs_engine = true;
  if ((kind_ == Kind::kernel && !stack->is_stock()) || state_.own_temporaries_met != own_temporaries_met_) {
    set_flag(habit.is_own_work);
    state_.own_calls.fetch_add(weight_, kRelaxed);
  }
  if (const bool is_young = habit.sightings < kSightingsCompared; is_young || stack->number > habit.newest_stack) {
    const Stack* common = habit.stack;
    habit.stack = common != nullptr ? engine_.stacks.common_part(common, stack) : stack;
    habit.newest_stack = std::max(habit.newest_stack.load(), stack->number);
    if (is_young) ++habit.sightings;
  }
  count_call(engine_, weight_);
}

void RoutineCall::needs_engine() {
  if (habit_ == nullptr) return;
  set_flag(habit_->needs_engine);
  if (habit_->sightings < SiteTurn::kFreeChecks) ++habit_->sightings;
}

void RoutineCall::slept_through_copy(uint64_t bytes) {
  state_.blocks.with([&](BlockLog& log) { log.copied(bytes, habit_->stack); });
}

void RoutineCall::allocate_block(Engine& engine, const Extent& block, Queue queue, const Elements& elements) {
  RoutineCall call(engine, Kind::block, address_of(queue.stream));
  if (call.is_slept()) {
    call.state_.blocks.with([&](BlockLog& log) {
      log.allocated({block.address, block.bytes(), call.habit_->stack, elements.type});
    });
    return set_flag(call.state_.needs_catch_up);
  }
  const Stack* stack = engine.tell(BlockAllocating{block, queue, engine.stacks.capture(), true, {}, elements}).stack;
  call.bookkeeping_ends();
  call.watched(stack);
}

// It has no key, since a garbage collector frees at any line.
void RoutineCall::free_block(Engine& engine, Address block) {
  SleepState& state = engine.lock_free.sleep;
  if (!state.is_asleep()) {
    engine.tell(Freeing{block, Allocator::pool_block, engine.stacks.capture()});
    return count_call(engine);
  }
  if (!state.blocks.with([&](BlockLog& log) { return log.cancel(block); })) {
    const Stack* stack = engine.stacks.capture();
    state.blocks.with([&](BlockLog& log) { log.freed(block, stack); });
  }
  set_flag(state.needs_catch_up);
}

}  // namespace gpucheck
