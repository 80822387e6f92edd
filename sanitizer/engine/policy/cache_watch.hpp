// Tells the blocks that lie in the cache of CUB's allocator, which are no leaks, from those that were never given back.
#pragma once

#include <unordered_map>

#include "engine/model/allocation.hpp"

namespace gpucheck {

// That allocator is compiled into the program, so it is known by what it does: it makes an untimed event right after
// each allocation, records it when the block comes back, and never waits for it. Call it with the session's lock held.
class CacheWatch {
 public:
  void event_made_for(const AllocationPtr& buffer, const void* event) { blocks_[event] = buffer; }

  // The block stays in the cache until it is next used.
  void event_recorded(const void* event) {
    if (const auto block = blocks_.find(event); block != blocks_.end()) block->second->is_in_cache = true;
  }

  void event_awaited_or_destroyed(const void* event) {
    if (const auto block = blocks_.extract(event)) block.mapped()->is_in_cache = false;
  }

 private:
  std::unordered_map<const void*, AllocationPtr> blocks_;
};

}  // namespace gpucheck
