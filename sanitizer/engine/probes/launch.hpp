// A launch of a kernel or a graph, as the hooks describe it.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "engine/base/hash.hpp"
#include "engine/base/stacks.hpp"
#include "engine/probes/backend.hpp"

namespace gpucheck {

// An optimizer passes about this many to one kernel. Lists of that size must stay off the heap, where each such request
// makes malloc tidy up all of the program's small blocks.
inline constexpr size_t kManyPointers = 192;

// The types of a kernel's arguments are unknown, so every aligned word that could be an address is taken for one.
struct Arguments {
  struct Pointer {
    Address address : 48;
    uint16_t word : 15;          // counted through all of the arguments
    bool is_whole_argument : 1;  // not a word of a struct, which may be padding that holds anything
  };

  void add(std::span<const std::byte> argument);
  // For a graph, whose arguments are those of all its kernels.
  void merge(const Arguments& other);
  void drop_repeated_pointers();
  uint64_t pointer_hash() const;

  boost::container::small_vector<Pointer, kManyPointers> pointers;
  uint16_t words = 0;
  uint64_t zeros = 0;   // a hash of which scalars are zero, since flags and counts pick a kernel's path
  uint64_t values = 0;  // a hash of all that is not a pointer
};

struct Launch {
  const void* code;  // the kernel, or the graph
  std::string_view name;
  uint64_t blocks;
  uint64_t threads_per_block;
  const Arguments& arguments;
  Queue queue;
  bool is_graph = false;
};

// Patches that make a trace several times slower, and so are put on only where they can tell something.
struct ExtraPatches {
  bool staging = false;  // stores to shared and local memory
  bool tiles = false;    // loads by the tensor copy engine
};

struct TraceRequest {
  std::span<const TraceRegion> regions;
  bool is_cast = false;
  ExtraPatches extras;
};

// Makes the launch that the program asked for.
class Launcher {
 public:
  virtual ~Launcher() = default;
  virtual bool can_trace() = 0;
  virtual bool run() = 0;
  // Null if nothing was launched.
  virtual std::shared_ptr<TraceTicket> run_traced(const TraceRequest& request) = 0;
  // Whether it has shared or local memory.
  virtual bool can_stage() const { return true; }
  // Where a graph's kernel was captured.
  virtual std::vector<std::pair<std::string, const Stack*>> capture_sites() const { return {}; }
};

}  // namespace gpucheck
