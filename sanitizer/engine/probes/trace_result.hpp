// What the host makes of the tables that a traced launch has filled.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/probes/inside_launch.hpp"
#include "engine/probes/trace_data.hpp"

namespace gpucheck {

struct TraceResult {
  std::vector<TraceHit> hits;        // in the order in which they happened
  std::vector<TraceRegion> regions;  // empty unless the launch ran to its end
  std::vector<Footprint> footprints;
  TraceEvidence evidence{};
  std::vector<InsideResult> insides;       // for each watch, unless none could be kept
  std::shared_ptr<const HeapCounts> heap;  // after a launch that may call malloc or free
  uint64_t accesses = 0;                   // of warps, if they were counted
};

// `hits` may still be growing, unless the launch has `finished`. Only then are `data` and `regions` read.
inline TraceResult read_trace(const TraceData& data, const TraceRegion* regions, std::span<const TraceHit> hits,
                              bool finished) {
  TraceResult result;
  for (const TraceHit& recorded : finished ? hits.first(data.hit_count) : hits) {
    if (__atomic_load_n(&recorded.order, __ATOMIC_ACQUIRE) == 0) continue;
    TraceHit& hit = result.hits.emplace_back(recorded);
    hit.lowest = finished ? ~data.slots[hit.slot].inverted_lowest : hit.address;
    hit.highest = finished ? data.slots[hit.slot].highest : hit.address;
    hit.chance |= finished && hit.is_lone && (regions[hit.region].flags & TraceRegion::kHeldRandomBits) != 0;
  }
  if (finished) {
    result.regions.assign(regions, regions + data.region_count);
    for (const Footprint& footprint : data.footprints) {
      if (footprint.region() < data.region_count) result.footprints.push_back(footprint);
    }
    result.evidence = data.evidence;
    result.accesses = data.work.accesses();
  }
  return result;
}

}  // namespace gpucheck
