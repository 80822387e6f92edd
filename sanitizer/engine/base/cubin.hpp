// The little that the engine reads from device code, which is ELF. The command reads the line tables.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/base/inside_code.hpp"
#include "engine/base/stack_code.hpp"

namespace gpucheck::cubin {

bool has_line_table(std::span<const char> image);
std::vector<std::string> function_names(std::span<const char> image);

// Whether its compiler was one that marks the unused lanes of a vector load: CUDA 12.3 or later.
bool marks_unused_lanes(std::span<const char> image);

// The function and the offset of each atomic exchange whose old value is thrown away, which makes it a store. The
// Sanitizer API says so only from 13.4 on, and never for the exchanges with which a kernel publishes a tensor map.
using Places = std::set<std::pair<std::string, uint64_t>>;
Places blind_exchanges(std::span<const char> image);

// What a kernel's code allows. A block can wait for another only by reading memory past its own cache, again and again.
struct Flow {
  bool has_loop = true;
  bool may_wait = true;
  bool may_signal_host = true;
  bool may_acquire = true;  // what other work has published, as the last to arrive or the winner of a lock does
};

// The kernels of an image. One that it lacks, or whose architecture is unknown, may do anything.
class Flows {
 public:
  Flows() = default;
  explicit Flows(std::span<const char> image);
  Flow of(std::string_view kernel) const;

 private:
  std::unordered_map<size_t, Flow> by_hash_;  // of the name, which can be kilobytes long
};

// The same for what goes on inside their blocks.
class Insides {
 public:
  Insides() = default;
  Insides(std::span<const char> image, const Flows& flows);
  Inside of(std::string_view kernel) const;
  Uses uses_of_load(std::string_view function, uint64_t offset) const;

 private:
  std::unordered_map<size_t, Inside> by_hash_;
  std::unordered_map<size_t, std::vector<std::pair<uint64_t, Uses>>> idle_loads_;
};

// The same for their stacks and the device's heap.
class MemoryUses {
 public:
  MemoryUses() = default;
  explicit MemoryUses(std::span<const char> image);
  MemoryUse of(std::string_view kernel) const;
  bool has_heap_calls() const { return heap_ != MemoryUse::Heap::none; }
  bool has_generic_accesses() const { return has_generic_accesses_; }

 private:
  std::unordered_map<size_t, MemoryUse> by_hash_;
  MemoryUse::Heap heap_ = MemoryUse::Heap::none;  // of a kernel that calls any function
  bool has_generic_accesses_ = false;
};

}  // namespace gpucheck::cubin
