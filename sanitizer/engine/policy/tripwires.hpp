#pragma once

#include <memory>
#include <vector>

#include "engine/policy/policy.hpp"

namespace gpucheck {

// Red zones and freed memory: tags that show a stray write afterwards, also one that no trace saw.
class Tripwires : Policy {
 public:
  struct Step {
    Job job;
    AllocationPtr buffer;
  };

  explicit Tripwires(const Policy& policy) : Policy(policy) {}

  // What a buffer gets while the limit on the memory that red zones take allows.
  static uint64_t ideal_red_zone(uint64_t bytes);

  void on(RedZoneWanted& wanted) const;
  void on(const Allocated& allocated) { footprint_ += footprint_of(allocated.buffer); }
  void on(LastLook& look);
  void release_red_zone(const Allocation& buffer) { footprint_ -= footprint_of(buffer); }

  // Adds a look at whichever tag of the buffer is armed.
  void add_look(const AllocationPtr& buffer, std::vector<Step>& steps) const;

  // Also takes fills of freed memory. `last` is set to the ticket that ends after all others.
  void run(Queue queue, const std::vector<Step>& steps, std::shared_ptr<ScanTicket>& last);

 private:
  static uint64_t footprint_of(const Allocation& buffer);
  void read(const Step& step, const ScanCounts& damage);

  uint64_t footprint_ = 0;
};

}  // namespace gpucheck
