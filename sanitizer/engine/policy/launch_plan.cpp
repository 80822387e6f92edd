#include "engine/policy/launch_plan.hpp"

#include <bit>

namespace gpucheck {

Use& LaunchPlan::add_use_at(uint32_t place) {
  if (Use* known = use_at(place)) return *known;
  return *uses.insert(std::ranges::lower_bound(uses, place, {}, &Use::place), {place});
}

void Use::learn(const TraceRegion& region, Address pointer) {
  written |= (region.flags & TraceRegion::kWritten) != 0;
  const uint64_t bytes = region.end - region.begin;
  if ((region.flags & TraceRegion::kCountsWrites) != 0) {
    replaces_all = region.bytes_written == bytes &&
                   static_cast<uint64_t>(std::popcount(region.chunks_written)) > (bytes - 1) >> region.chunk_shift;
  }
  if (region.chunks_read == 0) return;
  const Address from = region.begin + (uint64_t(std::countr_zero(region.chunks_read)) << region.chunk_shift);
  const Address to = region.begin + (uint64_t(std::bit_width(region.chunks_read)) << region.chunk_shift);
  const auto relative_from = static_cast<int64_t>(from - pointer);
  const auto relative_to = static_cast<int64_t>(to - pointer);
  read_from = read ? std::min(read_from, relative_from) : relative_from;
  read_to = read ? std::max(read_to, relative_to) : relative_to;
  read_all |= from == region.begin && to >= region.end;
  read = true;
}

Extent Use::expected_reads(const LaunchOperand& operand) const {
  const Allocation& buffer = *operand.buffer;
  if (!read || read_all) return buffer.whole();
  const Address from = std::clamp<Address>(operand.pointer + read_from, buffer.address, buffer.end());
  const Address to = std::clamp<Address>(operand.pointer + read_to, from, buffer.end());
  return {from, to - from};
}

}  // namespace gpucheck
