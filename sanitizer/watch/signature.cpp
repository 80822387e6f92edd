#include "watch/signature.hpp"

#include <algorithm>
#include <bit>

namespace gpucheck {

LaunchShape shape_of(const Launch& launch, const Stack* stack, const AllocationMap& allocations) {
  const Arguments& arguments = launch.arguments;
  LaunchShape shape;
  // A stock library has been run on every size; what can be new is the memory that it is given.
  const bool sizes_count = launch.is_graph || !stack->is_stock();
  shape.site = mix(mix(0, address_of(launch.code)), address_of(stack));
  shape.signature = mix(shape.site, arguments.zeros);
  if (sizes_count) shape.signature = mix(mix(shape.signature, std::bit_width(launch.blocks)), launch.threads_per_block);
  shape.exact = mix(launch.blocks, arguments.values);
  shape.operands.reserve(arguments.pointers.size());

  const uint64_t block_bytes = 4 * std::max<uint64_t>(launch.threads_per_block, 1);
  for (const auto& [pointer, is_whole_argument] : arguments.pointers) {
    AllocationPtr buffer = allocations.find(pointer);
    if (!buffer) {
      if (is_whole_argument) shape.signature = mix(shape.signature, 1);
      continue;
    }
    const uint64_t room = buffer->end() - std::min(pointer, buffer->end());
    const uint64_t state = !buffer->is_live() ? 2 : buffer->fresh ? 3 : 4;
    const uint64_t size_class = sizes_count ? std::bit_width(room) << 1 | (room % block_bytes == 0 ? 1 : 0) : 0;
    shape.signature = mix(shape.signature, state | size_class << 8);
    // Uploads bring new indices and pointers, which is where a known kernel goes astray.
    shape.exact = mix(mix(mix(shape.exact, room), address_of(buffer->allocated_at)), std::min(buffer->uploads, 8U));
    shape.has_freed_operand |= !buffer->is_live() && is_whole_argument;
    const bool is_fresh = buffer->fresh;
    shape.operands.push_back({std::move(buffer), pointer, is_whole_argument, is_fresh});
  }
  shape.exact = mix(shape.exact, shape.signature);
  return shape;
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
