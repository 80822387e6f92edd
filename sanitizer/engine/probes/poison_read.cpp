#include "engine/probes/poison_read.hpp"

#include <algorithm>
#include <array>

namespace gpucheck {

PoisonUse use_of_poison(const PoisonRead& read) {
  const TraceHit& hit = read.hit;
  if (hit.chance) return PoisonUse::harmless;
  // Poison used as an index ends the launch, and what it did with the rest is then unknown.
  const bool is_partial = hit.kind == HitKind::poison_partial || hit.kind == HitKind::poison_lane;
  if (!read.launch_finished) return is_partial ? PoisonUse::harmless : PoisonUse::used;

  const bool is_atomic = hit.writes;
  if (is_atomic) return PoisonUse::used;
  if (read.evidence.poison_bytes_stored >= read.evidence.poison_bytes_read) {
    // Nobody means to copy a buffer that has nothing in it, but a library copies what it is told to.
    return read.buffer_was_fresh && !read.library_kernel && !read.launch_wrote_buffer ? PoisonUse::used
                                                                                      : PoisonUse::moved;
  }
  if (read.is_cast && poison_after_cast(read.evidence).mask != 0) return PoisonUse::converted;
  if (read.evidence.nan_stored != 0) return PoisonUse::used;
  // A struct that is copied takes its padding along, and a filter copies only some of those that it loads.
  if (hit.kind == HitKind::poison_lane && !read.library_kernel && read.sees_staging &&
      read.evidence.poison_bytes_stored == 0 && read.evidence.poison_staged == 0) {
    return PoisonUse::used;
  }
  // A vector load takes in padding, and the tail past the last element, which is then masked.
  if (is_partial) return PoisonUse::harmless;
  // Libraries load scratch ahead of the flag that says whether it is valid, as CUB's scans do, and they work through
  // the whole of an array that was sized for the worst case.
  if (read.librarys_own_scratch || (read.library_kernel && read.launch_wrote_buffer)) return PoisonUse::harmless;
  return PoisonUse::used;
}

CastPoison poison_after_cast(const TraceEvidence& evidence) {
  const auto pattern_of = [](const StoredBytes& stored, bool is_nan) {
    CastPoison pattern{.is_nan = is_nan};
    for (int place = 0; place < 8; ++place) {
      if (stored.is_set[place] == 0) continue;
      pattern.bits |= uint64_t{stored.values[place]} << 8 * place;
      pattern.mask |= uint64_t{0xFF} << 8 * place;
    }
    return pattern;
  };
  const CastPoison nans = pattern_of(evidence.nans, true);
  return nans.mask != 0 || evidence.data_was_read != 0 ? nans : pattern_of(evidence.others, false);
}

}  // namespace gpucheck
