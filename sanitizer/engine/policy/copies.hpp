#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/policy/copy_scans.hpp"
#include "engine/policy/streams.hpp"

namespace gpucheck {

// Copies and memsets: whether their sides are sound, where they stand in the order, and what they cost.
class Copies : Policy {
 public:
  Copies(const Policy& policy, Streams& streams, Flights& flights, Summary& summary)
      : Policy(policy), streams_(streams), flights_(flights), summary_(summary), scans_(policy, flights) {}

  void on(GraphTakesCopy& taken);
  void on(const HeapBlockFreed& freed);

  void plan(CopyPlan& plan);
  void begin(CopyPlan& plan);
  void queued(CopyPlan& plan);
  void emulated_copy_ended(CopyPlan& plan);

 private:
  Place place_of(const CopySide& side);
  AllocationPtr host_buffer_of(const Copy& copy);
  void start_probes(CopyPlan& plan, bool has_room);
  void note_sides(const CopyPlan& plan);

  Streams& streams_;
  Flights& flights_;
  Summary& summary_;
  CopyScans scans_;
  std::map<Address, AllocationPtr> captured_;
  std::vector<std::weak_ptr<Allocation>> heap_blocks_;
};

}  // namespace gpucheck
