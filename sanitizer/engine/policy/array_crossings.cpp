#include "engine/policy/array_crossings.hpp"

#include <algorithm>
#include <map>

namespace gpucheck {

std::vector<InsideFault> array_crossings(const Trace& trace, const InsideWatch& watch, const InsideResult& result) {
  const std::vector<cubin::SharedArray>& arrays = watch.shape.code.arrays;
  // By instruction: the first and the last word of each array in turn.
  std::map<uint64_t, std::array<const InsideHit*, 2 * InsideLayout::kMaxArrays>> touched;
  for (const InsideHit& hit : result.hits) {
    if (hit.kind == InsideHit::Kind::at_array_end) touched[hit.own.pc].at(hit.other.pc - 1) = &hit;
  }
  std::vector<InsideFault> faults;
  // A hit at a far end may have been lost.
  if (result.has_gaps) return faults;
  for (const auto& [pc, ends] : touched) {
    for (size_t upper = 1; upper < watch.layout.arrays; ++upper) {
      const InsideHit *below = ends[2 * upper - 1], *above = ends[2 * upper];
      const bool has_lower_start = ends[2 * upper - 2] != nullptr, has_upper_end = ends[2 * upper + 1] != nullptr;
      if (below == nullptr || above == nullptr || below->mask != above->mask || (has_lower_start && has_upper_end))
        continue;
      // A function that is not inlined may be called for one array and then for the other.
      const KernelPlace place = trace.ticket->locate(pc);
      if (place.function != place.name && above->own.thread != below->own.thread + 1) continue;
      InsideFault& fault = faults.emplace_back(InsideFault{has_upper_end ? *below : *above, true});
      fault.hit.other = {};
      fault.crossed = {arrays[upper - 1].name, arrays[upper].name};
    }
  }
  return faults;
}

}  // namespace gpucheck
