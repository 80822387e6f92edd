#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "core/allocation.hpp"

namespace gpucheck {

// Allocations by address, freed ones included, with a second level for the blocks inside pools. Not thread-safe.
class AllocationMap {
 public:
  static constexpr size_t kMaxRemembered = 8192;

  // Forgets whatever it overlaps on its own level.
  void insert(const AllocationPtr& allocation);

  // The innermost allocation whose bytes or red zone hold `address`.
  AllocationPtr find(Address address) const;
  AllocationPtr find_outer(Address address) const;

  // Keeps a freed allocation on record until its address is used again or kMaxRemembered newer ones were freed.
  void remember(const AllocationPtr& freed);

  void erase(const Allocation& allocation);
  void erase_blocks_of(const Allocation& pool);

  // In address order. Blocks stand in for their pool.
  std::vector<AllocationPtr> innermost(const std::function<bool(const Allocation&)>& wanted) const;
  std::vector<AllocationPtr> outer(const std::function<bool(const Allocation&)>& wanted) const;

  size_t size() const { return outer_.size() + blocks_.size(); }

 private:
  using Level = std::map<Address, AllocationPtr>;

  Level& level_of(const Allocation& allocation) {
    return allocation.allocator == Allocator::pool_block ? blocks_ : outer_;
  }

  AllocationPtr& recent(Address address) const { return recent_[address * 0x9E3779B97F4A7C15 >> (64 - kRecentBits)]; }

  static constexpr int kRecentBits = 11;
  // Launches pass the same few pointers again and again, and those then cost the same however large the map is.
  mutable std::vector<AllocationPtr> recent_{size_t{1} << kRecentBits};
  Address lowest_ = UINT64_MAX;
  Address highest_ = 0;
  Level outer_;
  Level blocks_;
  std::deque<std::weak_ptr<Allocation>> remembered_;
};

}  // namespace gpucheck
