#pragma once

#include "engine/engine.hpp"

namespace gpucheck {

// A call that the engine may sleep through. It is known by a key that costs far less than its stack: what it does, how
// deep it lies, the interpreter's innermost lines, and the work before it. One with a new key wakes the engine.
class RoutineCall {
 public:
  enum class Kind { kernel, product, transfer, block };

  RoutineCall(Engine& engine, Kind kind, uint64_t what);

  // If so, make the call and tell the engine nothing.
  bool is_slept() const { return is_slept_; }
  // For such a call: the inner frames that those with its key had in common.
  const Stack* usual_stack() const { return habit_->stack.load(std::memory_order_relaxed); }

  // A launch with a table of pointers, as an optimizer's is, costs as much as many calls and counts so.
  void has_pointers(size_t count) { weight_ = 1 + static_cast<int64_t>(count / kPointersPerCall); }

  // Otherwise call these, just before the driver gets it and once the engine has dealt with it.
  void bookkeeping_ends() {
    if (timed_since_) count_cost();
  }
  void watched(const Stack* stack);
  // In place of `watched`, for a call that the engine must always see.
  void needs_engine();

  // So that the totals of traffic stay true.
  void slept_through_copy(uint64_t bytes);

  // A pool's blocks. Asleep, they go into a log.
  static void allocate_block(Engine& engine, const Extent& block, Queue queue, const Elements& elements = {});
  static void free_block(Engine& engine, Address block);

 private:
  static constexpr size_t kPointersPerCall = 8;

  void count_cost();

  Engine& engine_;
  SleepState& state_;
  Kind kind_;
  Habit* habit_ = nullptr;
  bool is_slept_ = false;
  int64_t weight_ = 1;
  uint64_t host_sharings_ = 0;
  uint64_t own_temporaries_met_ = 0;
  std::optional<Clock::time_point> timed_since_;
};

}  // namespace gpucheck
