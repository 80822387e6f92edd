#pragma once

#include <algorithm>
#include <array>

#include "engine/probes/scan.hpp"

namespace gpucheck {

// What is known about the bytes of one buffer. There is no shadow memory, so this says only where to look.
class Contents {
 public:
  enum class State : uint8_t {
    written,              // it has no poison, and no unwritten bytes
    all_poison,           // it was filled, and nothing can have written to it
    some_poison,          // whatever is unwritten holds poison
    untouched,            // it got no fill, and nothing can have written to it
    unknown,              // it got no fill, so its unwritten bytes look like written ones
    unknown_with_poison,  // the same, but poison was moved in
  };

  using enum State;

  Contents() = default;

  // Only where writes are seen, which the CPU's are not, can a buffer be known to have had none.
  Contents(bool was_filled, bool writes_are_seen)
      : state_(was_filled ? all_poison : untouched), was_filled_(was_filled) {
    if (!writes_are_seen) maybe_written();
  }

  State state() const { return state_; }
  bool was_filled() const { return was_filled_; }
  bool is_fresh() const { return state_ == all_poison || state_ == untouched; }
  bool may_hide_unwritten() const { return state_ >= untouched; }
  bool may_hold_poison() const {
    return state_ == all_poison || state_ == some_poison || state_ == unknown_with_poison;
  }

  // Grows when poison may have come in, which outdates the scans under way.
  uint32_t generation() const { return generation_; }

  void maybe_written() { change(&Next::maybe_written); }

  // For a write of bytes `from` to `to` that stores no poison. True once such writes have covered all `bytes`.
  bool wrote(uint64_t from, uint64_t to, uint64_t bytes) {
    if (from <= written_prefix_) written_prefix_ = std::max(written_prefix_, to);
    if (!cast.is_nan || written_prefix_ >= bytes) cast = {};
    change(written_prefix_ >= bytes ? &Next::covered : &Next::maybe_written);
    return written_prefix_ >= bytes;
  }

  void poison_moved_in() {
    change(&Next::poison_moved_in);
    written_prefix_ = 0;
    ++generation_;
  }

  // For a scan of all of it that was queued in `generation`.
  void found_clean(uint32_t generation) {
    if (generation != generation_) return;
    change(&Next::found_clean);
    cast = {};
  }

 private:
  struct Next {
    State maybe_written, covered, poison_moved_in, found_clean;
  };

  // A row for each state, in their order.
  static constexpr std::array<Next, 6> kNext = {{
      {written, written, some_poison, written},
      {some_poison, written, some_poison, written},
      {some_poison, written, some_poison, written},
      {unknown, written, unknown_with_poison, untouched},
      {unknown, written, unknown_with_poison, unknown},
      {unknown_with_poison, written, unknown_with_poison, unknown},
  }};

  void change(State Next::*cause) { state_ = kNext[static_cast<size_t>(state_)].*cause; }

  State state_ = written;
  bool was_filled_ = false;
  uint32_t generation_ = 0;
  uint64_t written_prefix_ = 0;

 public:
  CastPoison cast;               // another pattern that stands for poison here
  uint64_t cast_tick = 0;        // of the launch that made it
  uint64_t reported_launch = 0;  // the declared launch whose read of poison has been reported
};

}  // namespace gpucheck
