#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/base/extent.hpp"
#include "engine/base/stacks.hpp"
#include "engine/probes/scan.hpp"

namespace gpucheck {

class Backend;
struct Allocation;
struct CopyRecord;
struct FillSite;
struct Finding;

using AllocationPtr = std::shared_ptr<Allocation>;
using AllocationsByAddress = std::map<Address, AllocationPtr>;

enum class Space : uint8_t { device, managed, pinned, pageable };

enum class Allocator : uint8_t {
  plain,
  stream_ordered,
  managed,
  pinned,
  registered,
  mapped,  // virtual memory management
  symbol,
  emulated,
  pool_block,
  host_heap,
};

enum class Life : uint8_t {
  live,
  held,      // freed, and its address cannot have been given to anything else
  released,  // freed, and its address may now belong to something that was never reported
};

// A place in the order of one stream's work. Tick 0 comes before all of it.
struct Stamp {
  uint32_t stream = 0;
  uint64_t tick = 0;
};

struct StreamUse {
  Stamp stamp;
  const Stack* stack = nullptr;
};

// What every launch looks at comes first, to share cache lines.
struct Allocation {
  Address address = 0;
  uint64_t bytes = 0;
  uint64_t red_zone = 0;
  Allocator allocator = Allocator::plain;
  Space space = Space::device;
  Life life = Life::live;
  bool is_listed = false;  // in the allocation map, at `listing`
  uint32_t uploads = 0;
  Backend* backend = nullptr;  // whose kernels can reach it, if any

  bool judged = true;  // false when its contents, bounds and lifetime are not the program's concern
  bool is_pool = false;
  bool has_graph_blocks = false;  // which are still used after they are freed
  bool may_leak = false;
  bool is_shared = false;  // with a texture or another process, whose reads and writes are not seen
  bool owns_its_pages = false;

  bool may_hold_poison = false;
  bool unpoisoned = false;      // it may hold unwritten bytes that cannot be told from written ones
  bool fresh = false;           // nothing can have written to it yet
  bool red_zone_armed = false;  // the red zone was filled, and no overrun has been reported
  bool was_poisoned = false;
  bool fill_is_queued = false;
  bool scan_is_paid = false;
  bool freed_fill = false;
  bool freed_by_reset = false;
  bool is_in_cache = false;  // of a caching allocator, to which the program has given it back

  FillSite* site = nullptr;
  const Stack* allocated_at = nullptr;
  const Stack* written_at = nullptr;
  uint64_t allocated_launch = 0;  // launches made before it was allocated
  uint64_t used_launch = 0;
  uint64_t allocated_tick = 0;
  std::vector<std::shared_ptr<CopyRecord>> copies;  // the latest of each part, oldest first

  // For memory that is allocated in stream order.
  AllocationPtr predecessor;  // a freed block in the same place, which another stream was still using
  Stamp born;
  std::array<StreamUse, 3> uses;  // the latest on each stream

  AllocationsByAddress::iterator listing;
  uint64_t remembered_as = 0;
  const Stack* freed_at = nullptr;
  uint64_t freed_launch = 0;
  uint32_t generation = 0;  // grows when poison may have come in, which outdates the scans under way
  uint64_t written_prefix = 0;
  uint64_t reported_launch = 0;  // the declared launch whose read of poison has been reported
  uint64_t row_bytes = 0;        // these two are set for pitched memory
  uint64_t pitch = 0;
  CastPoison cast_poison;
  uint64_t cast_tick = 0;  // of the launch that made it
                           // A kernel moved poison in here. That becomes a finding only if the poison is then used.
  std::shared_ptr<const Finding> poison_moved_in;
  std::string name;
  // The tensor copy engine was given this part of it. No trace sees that engine's loads and stores.
  Extent tensor_map;

  Address end() const { return address + bytes; }
  Address red_zone_end() const { return end() + red_zone; }
  bool is_live() const { return life == Life::live; }
  Extent whole() const { return {address, bytes}; }
  Extent red_zone_extent() const { return {end(), red_zone}; }
  uint64_t last_use_tick() const { return std::max({uses[0].stamp.tick, uses[1].stamp.tick, uses[2].stamp.tick}); }
  // Without the padding of pitched rows.
  Extent payload() const { return pitch == 0 ? whole() : Extent{address, row_bytes, bytes / pitch, pitch}; }

  // Call this after a write that is known to store no poison.
  void note_write(const Extent& written, const Stack* stack) {
    fresh = false;
    written_at = stack;
    if (!cast_poison.is_nan) cast_poison = {};
    if (written.is_contiguous() && written.address <= address + written_prefix) {
      written_prefix = std::max(written_prefix, written.end() - address);
    }
    if (written_prefix >= bytes || (written.address == address && written.bytes() >= payload().bytes())) {
      note_no_poison();
      unpoisoned = false;
      poison_moved_in = nullptr;
    }
  }

  void note_cast_poison(const CastPoison& made, Stamp cast) {
    if (!judged) return;
    note_poison();
    cast_poison = made;
    cast_tick = cast.tick;
  }

  void note_no_poison() {
    may_hold_poison = false;
    cast_poison = {};
  }

  Job scan_of(const Extent& part) const { return {Job::Kind::scan, 0, part, cast_poison}; }

  void note_poison() {
    may_hold_poison = true;
    written_prefix = 0;
    ++generation;
  }
};

}  // namespace gpucheck
