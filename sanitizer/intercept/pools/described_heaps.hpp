#pragma once

#include <map>
#include <string_view>

#include "engine/engine.hpp"

namespace gpucheck {

// Pools that describe themselves as heaps with regions in them, as NVTX has it. Not thread-safe.
//
// A description names no stream, and may follow the first write. So a region is never filled, since that could destroy
// data: it has the poison that is left from its allocation.
class DescribedHeaps {
 public:
  using Handle = const void*;

  explicit DescribedHeaps(Engine& engine) : engine_(engine) {}

  // Call it before `add_heap`. False if a heap there would lie within another, and so have no blocks of its own.
  bool make_room_for(const Extent& memory);

  void add_heap(Handle handle, const Extent& memory);
  void reset_heap(Handle handle);
  void remove_heap(Handle handle);

  void add_region(Handle heap, const Extent& memory);
  void resize_region(const Extent& memory);
  void remove_region(Address address);
  void name_region(Address address, std::string_view name);

 private:
  struct Heap {
    Handle handle;
    Extent memory;
    AllocationPtr pool;  // of its first region; until then, the program may use the heap freely
    bool was_reset = false;
    Address used_begin = UINT64_MAX;  // around all regions that have been given back
    Address used_end = 0;
  };

  struct Region {
    Handle heap;
    Extent memory;
    AllocationPtr block;
  };

  using Regions = std::map<Address, Region>;

  Heap* heap_at(Address address);
  bool has_blocks_in(const Allocation& pool) const;
  bool start(Heap& heap, const AllocationPtr& pool);
  void lay_out_around(const Extent& memory);
  void place(Handle handle, const Extent& memory, const Stack* stack, bool is_reused);
  AllocationPtr add_block(const Extent& memory, const Stack* stack, bool is_reused);
  void release(Regions& regions, const Extent& memory);

  Engine& engine_;
  std::map<Address, Heap> heaps_;
  Regions regions_;
  Regions rest_;                          // the parts of a pool's allocation that belong to no heap, and stay usable
  std::multimap<Address, Handle> marks_;  // regions that are no blocks, but only mark a part of something
};

}  // namespace gpucheck
