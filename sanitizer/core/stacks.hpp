// Call stacks, each stored once and never freed, so that a pointer identifies one.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "core/modules.hpp"

namespace gpucheck {

struct Frame {
  const Module* module;
  Address offset;  // inside the call instruction
};

struct Stack {
  std::vector<Frame> frames;  // innermost first, without the engine's
  Origin origin = Origin::program;
};

class StackTable {
 public:
  explicit StackTable(size_t depth) : depth_(depth) {}

  // The caller's stack. A stack that this thread has seen before costs a few comparisons a frame.
  const Stack* capture();

  const Stack* intern(std::span<const Address> return_addresses);

  // For fork: no other thread may be inside the table while the process is copied.
  std::mutex& mutex() { return mutex_; }

 private:
  size_t depth_;
  std::mutex mutex_;
  ModuleTable modules_;
  std::map<std::vector<Address>, Stack> stacks_;
};

// Writes the caller's return addresses, innermost first, and returns how many. It takes no lock and no heap memory.
size_t unwind(std::span<Address> return_addresses);

}  // namespace gpucheck
