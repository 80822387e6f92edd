// What makes one launch a repeat of another, and what a trace taught about such launches.
#pragma once

#include <memory>
#include <vector>

#include "core/allocation_map.hpp"
#include "core/budget.hpp"
#include "watch/launch.hpp"

namespace gpucheck {

struct LaunchOperand {
  AllocationPtr buffer;
  Address pointer;
  bool is_whole_argument;
  bool was_fresh = false;
};

using LaunchOperands = boost::container::small_vector<LaunchOperand, 8>;

struct LaunchShape {
  LaunchOperands operands;
  uint64_t site = 0;       // the kernel and the call site
  uint64_t signature = 0;  // with the shape class and the state of each pointer
  uint64_t exact = 0;      // with every size and scalar
  bool has_freed_operand = false;
};

LaunchShape shape_of(const Launch& launch, const Stack* stack, const AllocationMap& allocations);

// How a launch used one buffer.
struct Use {
  bool read = false;
  bool written = false;
  bool read_all = false;
  bool replaces_all = false;  // known only for a buffer that held an unread upload
  int64_t read_from = 0;      // relative to the pointer
  int64_t read_to = 0;
  bool has_poison_beside_reads = false;
  // Poison here keeps turning out to be unread, as in a cache that fills up, so it is looked at ever less often.
  uint32_t false_leads = 0;
  uint64_t next_scan = 0;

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

  bool traced = false;
  bool reaches_host = false;  // through a variable, and not an argument
  bool trace_next = false;
  bool wait_for_next_scan = false;
  std::weak_ptr<TraceTicket> trace_under_way;
  std::vector<Use> uses;  // one for each operand
  std::vector<Reached> reached;
  uint64_t launches = 0;
  Seconds trace_cost{0};
  Clock::time_point traced_at;
  Budget::Turn scan_turn;
  Budget::Turn trace_turn;
  Budget::Turn red_zone_turn;
};

}  // namespace gpucheck
