#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <vector>

#include "engine/base/hash.hpp"
#include "engine/model/allocation.hpp"

namespace gpucheck {

// Allocations by address, freed ones included, with a second level for the blocks inside pools. Only `may_hold` is
// thread-safe.
class AllocationMap {
 public:
  static constexpr size_t kMaxRemembered = 8192;

  // Forgets whatever it overlaps on its own level.
  void insert(AllocationPtr allocation);

  // False for most addresses of the host's heap and stacks, and never for one that `find` would know.
  bool may_hold(Address address) const {
    const uint64_t zone = address >> kZoneBits;
    return (zones_[zone / 64 % zones_.size()].load(std::memory_order_relaxed) >> zone % 64 & 1) != 0;
  }

  // The innermost allocation whose bytes or red zone hold `address`.
  AllocationPtr find(Address address) const { return share(peek(address)); }
  AllocationPtr find_outer(Address address) const { return share(peek_outer(address)); }

  // The same without the cost of a reference. The result is good until the map changes.
  Allocation* peek(Address address) const {
    if (!may_hold(address)) return nullptr;
    Allocation* known = recent(address).get();
    const bool is_innermost = holds(known, address) && (known->allocator == Allocator::pool_block || blocks_.empty());
    return is_innermost ? known : search(address);
  }
  Allocation* peek_outer(Address address) const;
  static AllocationPtr share(const Allocation* peeked) { return peeked != nullptr ? peeked->listing->second : nullptr; }

  // Keeps a freed allocation on record until its address is used again or kMaxRemembered newer ones were freed.
  void remember(Allocation& freed);

  void erase(const Allocation& allocation);
  void erase_blocks_of(const Allocation& pool);

  // In address order. Blocks stand in for their pool.
  std::vector<AllocationPtr> innermost(const std::function<bool(const Allocation&)>& wanted) const;
  std::vector<AllocationPtr> outer(const std::function<bool(const Allocation&)>& wanted) const;

  size_t size() const { return outer_.size() + blocks_.size(); }

 private:
  static constexpr int kZoneBits = 26;  // glibc's arenas have such zones to themselves
  static constexpr int kRecentBits = 11;

  AllocationsByAddress& level_of(const Allocation& allocation) {
    return allocation.allocator == Allocator::pool_block ? blocks_ : outer_;
  }
  static bool holds(const Allocation* known, Address address) {
    return known != nullptr && known->is_listed && address - known->address < known->bytes;
  }
  AllocationPtr& recent(Address address) const { return recent_[hash_bits(address, kRecentBits)]; }
  Allocation* search(Address address) const;
  void mark_zones(const Allocation& allocation);

  AllocationsByAddress outer_;
  AllocationsByAddress blocks_;
  std::deque<Address> remembered_;
  uint64_t ever_remembered_ = 0;
  // Launches pass the same few pointers again and again, and those then cost the same however large the map is.
  mutable std::array<AllocationPtr, size_t{1} << kRecentBits> recent_;
  mutable std::array<AllocationPtr, 1024> recent_outer_;  // by device page
  std::array<std::atomic<uint64_t>, 512> zones_{};
};

}  // namespace gpucheck
