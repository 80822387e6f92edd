#include "engine/policy/signature.hpp"

#include <algorithm>
#include <bit>

namespace gpucheck {

LaunchShape::LaunchShape(const Launch& launch, const Stack* stack, const AllocationMap& allocations)
    : is_stock(!launch.is_graph && stack->is_stock()) {
  const Arguments& arguments = launch.arguments;
  site = mix(mix(0, address_of(launch.code)), address_of(stack));
  signature = mix(site, arguments.zeros);
  if (!is_stock) signature = mix(mix(signature, std::bit_width(launch.blocks)), launch.threads_per_block);
  exact = mix(launch.blocks, arguments.values);

  const uint64_t block_bytes = 4 * std::max<uint64_t>(launch.threads_per_block, 1);
  for (const auto& [pointer, word, is_whole_argument] : arguments.pointers) {
    Allocation* buffer = allocations.peek(pointer);
    if (buffer == nullptr) {
      if (is_whole_argument) signature = mix(signature, 1);
      continue;
    }
    const auto place = static_cast<uint32_t>(is_stock ? word : operands.size());
    operands.push_back({buffer, pointer, is_whole_argument, buffer->fresh, place});
    if (is_stock && !is_whole_argument) continue;
    const uint64_t room = buffer->end() - std::min<Address>(pointer, buffer->end());
    const uint64_t state = !buffer->is_live() ? 2 : buffer->fresh ? 3 : 4;
    const uint64_t size_class = is_stock ? 0 : std::bit_width(room) << 1 | (room % block_bytes == 0 ? 1 : 0);
    signature = mix(signature, state | size_class << 8);
    // Uploads bring new indices and pointers, which is where a known kernel goes astray.
    exact = mix(mix(mix(exact, room), address_of(buffer->allocated_at)), std::min(buffer->uploads, 8U));
    has_freed_operand |= !buffer->is_live() && is_whole_argument;
  }
  exact = mix(exact, signature);
}

void LaunchShape::hold() {
  if (!held.empty()) return;
  held.reserve(operands.size());
  for (const LaunchOperand& operand : operands) held.push_back(AllocationMap::share(operand.buffer));
}

const Allocation* LaunchShape::buffer_at(uint32_t place) const {
  const auto found = std::ranges::lower_bound(operands, place, {}, &LaunchOperand::place);
  return found != operands.end() && found->place == place ? found->buffer : nullptr;
}

Use& Signature::add_use_at(uint32_t place) {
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
