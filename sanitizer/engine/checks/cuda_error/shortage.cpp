#include "engine/checks/cuda_error/shortage.hpp"

#include <algorithm>

namespace gpucheck {

Shortage::Shortage(const MemoryRequest& request, std::span<const AllocationPtr> outer,
                   std::span<const AllocationPtr> blocks)
    : request(request) {
  auto block = blocks.begin();
  for (auto piece = outer.begin(); piece != outer.end();) {
    const Allocation& first = **piece;
    // Mappings that adjoin are one piece, and a block may cross from one to the next.
    Address end = first.end();
    while (++piece != outer.end() && first.allocator == Allocator::mapped && (*piece)->address == end &&
           (*piece)->is_pool == first.is_pool) {
      end = (*piece)->end();
    }
    const uint64_t bytes = end - first.address;
    const auto own_blocks = block;
    uint64_t used = 0, gap = 0;
    Address next = first.address;
    for (; block != blocks.end() && (*block)->address < end; next = (*block++)->end()) {
      gap = std::max(gap, (*block)->address - next);
      used += (*block)->bytes;
    }
    // A graph goes on using the blocks that were freed in its pool.
    if (!first.is_pool || first.has_graph_blocks) used = bytes;
    live += used;
    if (used == bytes) continue;
    if (used == 0) {
      cached += bytes;
      continue;
    }
    stranded += bytes - std::min(used, bytes);
    largest_gap = std::max({largest_gap, gap, end - std::min(next, end)});
    if (2 * used < bytes) pins.insert(pins.end(), own_blocks, block);
  }
  const uint64_t accounted_for = request.free_bytes + live + cached + stranded;
  elsewhere = request.total_bytes - std::min(request.total_bytes, accounted_for);
}

Shortage::Cause Shortage::cause() const {
  if (request.total_bytes != 0 && request.bytes > request.total_bytes) return Cause::too_large;
  const uint64_t missing = std::max<uint64_t>(request.bytes - std::min(request.bytes, request.free_bytes), 1);
  // A large net always strands a little, and would need that too on its next allocation.
  const auto is_enough = [&](uint64_t bytes) { return bytes >= missing && 10 * bytes >= live; };
  if (elsewhere > kMaxOverheadBytes && is_enough(elsewhere - kMaxOverheadBytes)) return Cause::others;
  if (is_enough(cached)) return Cause::cache;
  return is_enough(cached + stranded) ? Cause::fragmentation : Cause::live_buffers;
}

}  // namespace gpucheck
