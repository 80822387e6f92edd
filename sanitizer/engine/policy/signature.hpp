// What makes one launch a repeat of another, and what a trace taught about such launches.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "engine/model/allocation_map.hpp"
#include "engine/policy/budget.hpp"
#include "engine/probes/launch.hpp"

namespace gpucheck {

struct LaunchOperand {
  Allocation* buffer;
  Address pointer;
  bool is_whole_argument;
  bool was_fresh = false;
  uint32_t place = 0;  // what it has in common with its like in other launches; it grows along the operands
};

// It has no references to its buffers, which would cost more than all else that most launches need.
struct LaunchShape {
  LaunchShape(const Launch& launch, const Stack* stack, const AllocationMap& allocations);

  // Takes those references. Call it before the session's lock is first let go.
  void hold();
  const Allocation* buffer_at(uint32_t place) const;

  boost::container::small_vector<LaunchOperand, kManyPointers> operands;
  std::vector<AllocationPtr> held;  // one for each operand, or none
  uint64_t site = 0;                // the kernel and the call site
  uint64_t signature = 0;           // with the shape class and the state of each pointer
  uint64_t exact = 0;               // with every size and scalar
  bool has_freed_operand = false;
  // A stock library has been run on every size. And the unused parts of its structs hold old pointers, whose buffers
  // come and go, so the pointers in a struct do not count, and go by their word.
  bool is_stock;
};

// How a launch used one buffer.
struct Use {
  uint32_t place = 0;
  bool read = false;
  bool written = false;
  bool read_all = false;
  bool replaces_all = false;  // known only for a buffer that held an unread upload, or poison from a cast
  bool has_poison_beside_reads = false;
  // The place of another operand that led to the same buffer. This use may really have been that one's.
  std::optional<uint32_t> twin;
  // Poison here keeps turning out to be unread, as in a cache that fills up, so it is looked at ever less often.
  uint32_t false_leads = 0;
  uint64_t next_scan = 0;
  int64_t read_from = 0;  // relative to the pointer
  int64_t read_to = 0;

  bool is_certain(const LaunchOperand& operand, const LaunchShape& shape) const {
    return (read || written) && (!twin || shape.buffer_at(*twin) == operand.buffer);
  }
  void learn(const TraceRegion& region, Address pointer);
  // The bytes that a launch like the traced one will read.
  Extent expected_reads(const LaunchOperand& operand) const;
};

struct Signature {
  // A buffer that the kernel found through a pointer in memory.
  struct Reached {
    std::weak_ptr<Allocation> buffer;
    Use use;
  };

  // Null for a place that no trace has seen. A trace may move it.
  Use* use_at(uint32_t place) {
    if (place < uses.size() && uses[place].place == place) return &uses[place];
    const auto found = std::ranges::lower_bound(uses, place, {}, &Use::place);
    return found != uses.end() && found->place == place ? &*found : nullptr;
  }
  Use& add_use_at(uint32_t place);

  bool has_succeeded = false;
  bool traced = false;
  bool reaches_host = false;  // through a variable, and not an argument
  bool trace_next = false;
  bool wait_for_next_scan = false;
  bool has_told_twins_apart = false;
  bool reaches_too_many = false;  // for `reached` to list them
  CastPoison cast_poison;         // what it makes of poison, if it is a cast that has been seen to
  std::weak_ptr<TraceTicket> trace_under_way;
  std::vector<Use> uses;  // in the order of their places
  std::vector<Reached> reached;
  uint64_t launches = 0;
  uint64_t surprises = 0;  // launches whose structs held freed memory, or poison in a new place
  Seconds trace_cost{0};
  Clock::time_point traced_at;
  Budget::Turn scan_turn;
  Budget::Turn trace_turn;
  Budget::Turn red_zone_turn;
};

}  // namespace gpucheck
