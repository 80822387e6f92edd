#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "engine/policy/policy.hpp"

namespace gpucheck {

// Asynchronous copies to and from pinned memory, from their call until the program has waited for them.
class Flights : Policy {
 public:
  using How = FlightEnded::How;

  explicit Flights(const Policy& policy) : Policy(policy) {}

  void on(const Forked&) { end_all(); }
  void on(const HeapBlockFreed& freed) { freeing(freed.block, How::freed, freed.stack); }

  // Before any copy is queued, and after an asynchronous one was.
  void make_way_for(const CopyPlan& plan, bool is_queued = false);
  void begin(CopyPlan& plan);

  // Calls `look` once the host has waited for the download at `work`. It never does if that download is not followed.
  void on_landing(Stamp work, std::function<void()> look);

  // Ends those that the host has now waited for.
  void land(const Stack* stack);
  void end_all();
  void freeing(const Extent& memory, How how, const Stack* stack);

  // `work` may touch host memory or signal the host by itself, so no copy can be followed until it is waited for.
  void host_is_shared_with(Stamp work);

 private:
  struct Entry : Flight {
    std::function<void()> look;
  };

  void end_if(How how, const Stack* stack, auto ends);
  void distrust_until(Stamp work);

  std::deque<Entry> flights_;
  std::vector<Stamp> shared_work_;  // the latest on each stream
};

}  // namespace gpucheck
