#include "engine/probes/inside_launch.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "engine/probes/trace_data.hpp"

namespace gpucheck {

bool checks_inside(const Options& options) {
  return options.wants("shared-race"_check) || options.wants("bad-barrier"_check);
}

InsideLayout InsideShape::layout(bool wants_all_blocks, uint64_t room) const {
  constexpr uint64_t kWatchedBlocks = 64;
  InsideLayout layout{uint64_t{grid[0]} * grid[1] * grid[2], block[0] * block[1] * block[2], code.begin,
                      code.end + dynamic_bytes};
  // Such a launch is about to fail.
  if (layout.threads > kMaxBlockThreads || uint64_t{code.end} + dynamic_bytes > kInsideTableBytes) return layout;
  const uint64_t fit = (room - std::min<uint64_t>(room, sizeof(InsideData))) / layout.slot_bytes();
  layout.slots = static_cast<uint32_t>(std::min({fit, layout.blocks, wants_all_blocks ? fit : kWatchedBlocks}));
  layout.arrays = code.arrays.size() < 2 ? 0 : std::min<uint32_t>(code.arrays.size(), InsideLayout::kMaxArrays);
  for (size_t i = 0; i < layout.arrays; ++i)
    layout.array_ends[2 * i] = code.arrays[i].begin, layout.array_ends[2 * i + 1] = code.arrays[i].end - 1;
  return layout;
}

InsideChoice choose_watches(std::span<const InsideShape> shapes, bool wants_all, uint64_t turn) {
  // This is all that a claim compares, so nodes that differ only otherwise could take each other's tables.
  const auto looks = [](const InsideShape& shape) {
    const InsideLayout layout = shape.layout(false, 0);
    return std::tuple(shape.kernel, layout.blocks, layout.threads);
  };
  std::map<decltype(looks({})), std::set<std::tuple<InsideShape::Index, InsideShape::Index, uint32_t>>> sizes;
  for (const InsideShape& shape : shapes) sizes[looks(shape)].emplace(shape.grid, shape.block, shape.dynamic_bytes);

  std::set<const void*> kernels, covered;
  std::vector<const InsideShape*> wanted;
  for (const InsideShape& shape : shapes) {
    kernels.insert(shape.kernel);
    if (shape.code.is_modelled && sizes[looks(shape)].size() == 1 && (covered.insert(shape.kernel).second || wants_all))
      wanted.push_back(&shape);
  }
  std::ranges::stable_partition(wanted, [](const InsideShape* shape) {
    return shape->code.end != shape->code.begin || shape->dynamic_bytes != 0;
  });
  if (wanted.size() > kMaxInsideWatches) {
    std::ranges::rotate(wanted, wanted.begin() + static_cast<int64_t>(turn * kMaxInsideWatches % wanted.size()));
    wanted.resize(kMaxInsideWatches);
  }

  InsideChoice choice;
  uint64_t room = kInsideTableBytes;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const uint64_t one_block = sizeof(InsideData) + wanted[i]->layout(false, 0).slot_bytes();
    const InsideLayout layout =
        wanted[i]->layout(wants_all, std::min(room, std::max(room / (wanted.size() - i), one_block)));
    if (layout.slots == 0) continue;
    room -= table_bytes(layout);
    choice.watches.push_back({*wanted[i], layout});
    choice.is_complete &= !wants_all || layout.slots == layout.blocks;
  }
  choice.is_complete &= choice.watches.size() == (wants_all ? shapes.size() : kernels.size());
  return choice;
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
