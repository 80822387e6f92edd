#include "core/allocation_map.hpp"

#include <utility>

namespace gpucheck {
namespace {

AllocationPtr find_in(const std::map<Address, AllocationPtr>& level, Address address) {
  auto after = level.upper_bound(address);
  if (after == level.begin()) return nullptr;
  const AllocationPtr& candidate = (--after)->second;
  return address < candidate->red_zone_end() ? candidate : nullptr;
}

void erase_overlapping(std::map<Address, AllocationPtr>& level, Address begin, Address end) {
  auto first = level.lower_bound(begin);
  if (first != level.begin() && std::prev(first)->second->red_zone_end() > begin) --first;
  for (; first != level.end() && first->first < end; first = level.erase(first)) first->second->is_listed = false;
}

}  // namespace

void AllocationMap::insert(const AllocationPtr& allocation) {
  Level& level = level_of(*allocation);
  allocation->is_listed = true;
  lowest_ = std::min(lowest_, allocation->address);
  highest_ = std::max(highest_, allocation->red_zone_end());
  recent(allocation->address) = allocation;
  // A pool mostly hands out the very block that was freed.
  const auto same = &level == &blocks_ ? level.find(allocation->address) : level.end();
  if (same != level.end() && same->second->end() >= allocation->red_zone_end()) {
    std::exchange(same->second, allocation)->is_listed = false;
    return;
  }

  erase_overlapping(blocks_, allocation->address, allocation->red_zone_end());
  if (&level == &outer_) erase_overlapping(outer_, allocation->address, allocation->red_zone_end());
  level[allocation->address] = allocation;
}

AllocationPtr AllocationMap::find(Address address) const {
  // Many words among a kernel's arguments point to the host's heap or stack.
  if (address < lowest_ || address >= highest_) return nullptr;
  AllocationPtr& known = recent(address);
  if (known && known->is_listed && address - known->address < known->bytes &&
      (blocks_.empty() || known->allocator == Allocator::pool_block)) {
    return known;
  }
  AllocationPtr found = find_in(blocks_, address);
  if (!found) found = find_outer(address);
  if (found) known = found;
  return found;
}

AllocationPtr AllocationMap::find_outer(Address address) const { return find_in(outer_, address); }

void AllocationMap::remember(const AllocationPtr& freed) {
  remembered_.push_back(freed);
  if (remembered_.size() <= kMaxRemembered) return;
  if (const AllocationPtr oldest = remembered_.front().lock()) erase(*oldest);
  remembered_.pop_front();
}

void AllocationMap::erase(const Allocation& allocation) {
  Level& level = level_of(allocation);
  const auto entry = level.find(allocation.address);
  if (entry == level.end() || entry->second.get() != &allocation) return;
  if (allocation.is_pool) erase_blocks_of(allocation);
  entry->second->is_listed = false;
  level.erase(entry);
}

void AllocationMap::erase_blocks_of(const Allocation& pool) { erase_overlapping(blocks_, pool.address, pool.end()); }

std::vector<AllocationPtr> AllocationMap::innermost(const std::function<bool(const Allocation&)>& wanted) const {
  std::vector<AllocationPtr> found;
  for (const auto& [address, allocation] : outer_) {
    if (!allocation->is_pool) {
      if (wanted(*allocation)) found.push_back(allocation);
      continue;
    }
    for (auto block = blocks_.lower_bound(address); block != blocks_.end() && block->first < allocation->end();
         ++block) {
      if (wanted(*block->second)) found.push_back(block->second);
    }
  }
  return found;
}

std::vector<AllocationPtr> AllocationMap::outer(const std::function<bool(const Allocation&)>& wanted) const {
  std::vector<AllocationPtr> found;
  for (const auto& [address, allocation] : outer_) {
    if (wanted(*allocation)) found.push_back(allocation);
  }
  return found;
}

}  // namespace gpucheck
