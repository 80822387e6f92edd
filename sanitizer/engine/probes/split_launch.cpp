#include "engine/probes/split_launch.hpp"

#include <algorithm>

namespace gpucheck {
namespace {

// Beside the corners. Two that share a multiprocessor take twice as long, so they are few.
constexpr uint64_t kSampledBlocks = 4;

// What Hopper checks in about 30 ms: accesses of one warp, one after the other, and of all warps of a multiprocessor.
constexpr double kAccessesInARow = 20e3;
constexpr double kAccessesPerMultiprocessor = 110e3;

constexpr uint64_t kWarpThreads = 32;

bool may_fail_elsewhere(const TraceRegion& region) {
  const bool is_untouched = region.chunks_read == 0 && (region.flags & TraceRegion::kWritten) == 0;
  return (region.chunks_read != 0 && (region.flags & TraceRegion::kNeedsAllBlocksIfRead) != 0) ||
         (is_untouched && (region.flags & TraceRegion::kNeedsAllBlocksIfUntouched) != 0);
}

}  // namespace

BlockChoice SplitLaunch::sample() const {
  const auto until = static_cast<uint32_t>(
      std::clamp<uint64_t>(BlockChoice::kRanks * kSampledBlocks / shape_.blocks, 1, BlockChoice::kRanks - 1));
  return {.from = 0, .until = until, .rank_of_edges = until, .seed = shape_.seed};
}

uint32_t SplitLaunch::affordable_ranks(const Sample& sampled) const {
  if (sampled.work == nullptr || std::ranges::any_of(sampled.regions, may_fail_elsewhere)) return BlockChoice::kRanks;
  const double per_block =
      static_cast<double>(sampled.work->accesses()) / static_cast<double>(sampled.work->sampled_blocks);
  const uint64_t warps = round_up(shape_.threads_per_block, kWarpThreads) / kWarpThreads;
  if (per_block > std::min(kAccessesInARow * static_cast<double>(warps), kAccessesPerMultiprocessor))
    return sample().until;
  const double share = kAccessesPerMultiprocessor * static_cast<double>(shape_.multiprocessors) /
                       std::max(per_block * static_cast<double>(shape_.blocks), 1.0);
  return std::max(sample().until + 1, static_cast<uint32_t>(std::min(share, 1.0) * BlockChoice::kRanks));
}

bool SplitLaunch::launch_the_rest() {
  const Sample sampled = wait_for_sample();
  // The corners are always counted. So no patch chose the blocks, all have run, and none may run again.
  if (sampled.work != nullptr && sampled.work->sampled_blocks == 0) return sampled.work->accesses() == 0;
  const uint32_t traced = affordable_ranks(sampled);
  if (traced > sample().until) launch(sample().until, traced);
  if (traced == BlockChoice::kRanks) return false;
  const bool is_partial = stop_tracing();
  launch(traced, BlockChoice::kRanks);
  return is_partial;
}

}  // namespace gpucheck
