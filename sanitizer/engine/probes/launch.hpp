// A launch of a kernel or a graph, as the hooks describe it.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "engine/base/hash.hpp"
#include "engine/base/kernel_types.hpp"
#include "engine/base/stacks.hpp"
#include "engine/probes/backend.hpp"
#include "engine/probes/split_launch.hpp"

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

class GraphBranches;

struct Launch {
  const void* code;  // the kernel, or the graph
  std::string_view name;
  uint64_t blocks;
  uint64_t threads_per_block;
  const Arguments& arguments;
  Queue queue;
  bool is_graph = false;
  const GraphBranches* branches = nullptr;
};

// Each makes a launch slower, so it is put on only where it is of use.
struct Patches {
  bool includes(const Patches& other) const {
    return accesses >= other.accesses && staging >= other.staging && tiles >= other.tiles && entries >= other.entries &&
           inside >= other.inside && local >= other.local && heap >= other.heap;
  }

  bool accesses = true;  // to global memory
  bool staging = false;  // stores to shared and local memory
  bool tiles = false;    // loads by the tensor copy engine
  bool entries = false;  // of blocks, to split the launch
  bool inside = false;   // shared memory and barriers
  // A request only allows these two. They go on if the code needs them.
  bool local = false;  // the bounds of the stack
  bool heap = false;   // malloc, free, and accesses to their blocks
};

struct TraceRequest {
  std::span<const TraceRegion> regions;
  bool is_cast = false;
  Patches patches;
  std::optional<SplitLaunch::Shape> split;
  std::span<const InsideWatch> watches;  // for `patches.inside`
  bool counts_work = false;
  bool is_light = false;  // so that the patches are better left on than taken off and put back
  bool records_footprints = false;
  bool tells_grids_apart = false;
  Spots spots{};
};

// Whether a launch can make an order that no call shows.
struct FlagUse {
  bool may_wait = true;    // for a flag that other work or the host sets
  bool may_signal = true;  // to the host, before it ends
};

// Makes the launch that the program asked for.
class Launcher {
 public:
  virtual ~Launcher() = default;
  virtual bool can_trace() = 0;
  virtual bool run() = 0;
  // Null if nothing was launched.
  virtual std::shared_ptr<TraceTicket> run_traced(const TraceRequest& request) = 0;
  // The same as `run`, for a launch that is so light that patches may stay on.
  virtual bool run_light() { return run(); }
  virtual bool can_keep_patches() const { return !can_stage(); }
  // Whether its blocks can run in any order, one after the other.
  virtual bool can_split() { return false; }
  virtual bool has_loop() { return true; }
  virtual FlagUse flag_use() { return {}; }
  virtual const KernelTypes& types() {
    static const KernelTypes none;
    return none;
  }
  // Whether it has shared or local memory.
  virtual bool can_stage() const { return true; }
  // Of a graph, those of its nodes that run the program's own kernels.
  virtual std::vector<InsideShape> insides() { return {{}}; }
  // Where a graph's kernel was captured.
  virtual std::vector<std::pair<std::string, const Stack*>> capture_sites() const { return {}; }
};

}  // namespace gpucheck
