#pragma once

#include <utility>
#include <vector>

#include "engine/base/flat_map.hpp"
#include "engine/base/stacks.hpp"

namespace gpucheck {

// What pools have done that the model has yet to hear. A block that comes and goes meanwhile leaves only a count.
class BlockLog {
 public:
  struct Block {
    Address address;
    uint64_t bytes;
    const Stack* stack;
  };

  // The frees come first: they are of older blocks, whose place the new ones may have taken.
  struct Changes {
    std::vector<Block> freed;
    std::vector<Block> allocated;
    uint64_t short_lived = 0;
  };

  void allocated(const Block& block) {
    changes_.allocated.push_back(block);
    positions_[block.address] = changes_.allocated.size();
  }

  // False if the block is older than the log, and so needs `freed`.
  bool cancel(Address address) {
    const size_t position = positions_.get(address);
    if (position == 0) return false;
    std::vector<Block>& blocks = changes_.allocated;
    positions_[(blocks[position - 1] = blocks.back()).address] = position;
    positions_[address] = 0;
    blocks.pop_back();
    ++changes_.short_lived;
    return true;
  }

  void freed(Address address, const Stack* stack) { changes_.freed.push_back({address, 0, stack}); }

  // Swaps, so that both sides keep their memory.
  void take(Changes& into) {
    for (const Block& block : changes_.allocated) positions_[block.address] = 0;
    if (positions_.size() > kMaxAddresses) positions_ = {};
    std::swap(into, changes_);
    changes_.freed.clear();
    changes_.allocated.clear();
    changes_.short_lived = 0;
  }

 private:
  static constexpr size_t kMaxAddresses = 1 << 16;  // a few MiB; changing shapes bring ever more

  Changes changes_;
  FlatMap<size_t> positions_;  // from 1, among the allocated
};

}  // namespace gpucheck
