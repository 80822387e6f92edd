#include "engine/probes/inside_launch.hpp"

#include <algorithm>

namespace gpucheck {

bool checks_inside(const Options& options) {
  return options.wants("shared-race"_check) || options.wants("bad-barrier"_check);
}

InsideLayout InsideShape::layout(bool wants_all_blocks) const {
  constexpr uint64_t kWatchedBlocks = 64;
  InsideLayout layout{uint64_t{grid[0]} * grid[1] * grid[2], block[0] * block[1] * block[2], code.begin,
                      code.end + dynamic_bytes};
  // Such a launch is about to fail.
  if (layout.threads > kMaxBlockThreads || uint64_t{code.end} + dynamic_bytes > kInsideTableBytes) return layout;
  const uint64_t room = (kInsideTableBytes - sizeof(InsideData)) / layout.slot_bytes();
  layout.slots = static_cast<uint32_t>(std::min({room, layout.blocks, wants_all_blocks ? room : kWatchedBlocks}));
  layout.arrays = code.arrays.size() < 2 ? 0 : std::min<uint32_t>(code.arrays.size(), InsideLayout::kMaxArrays);
  for (size_t i = 0; i < layout.arrays; ++i)
    layout.array_ends[2 * i] = code.arrays[i].begin, layout.array_ends[2 * i + 1] = code.arrays[i].end - 1;
  return layout;
}

InsideResult read_inside(const InsideAnswer& answer) {
  InsideResult result{.has_gaps = __atomic_load_n(&answer.has_gaps, __ATOMIC_RELAXED) != 0};
  for (const InsideHit& hit : answer.hits) {
    if (__atomic_load_n(&hit.order, __ATOMIC_ACQUIRE) != 0) result.hits.push_back(hit);
  }
  std::ranges::sort(result.hits, {}, &InsideHit::order);
  return result;
}

}  // namespace gpucheck
