#include "checks/poison_read.hpp"

namespace gpucheck {

PoisonUse judge_poison_read(const PoisonRead& read) {
  const TraceHit& hit = read.hit;
  if (hit.chance) return PoisonUse::harmless;
  // Poison used as an index ends the launch, and what it did with the rest is then unknown.
  if (!read.launch_finished) return hit.kind == HitKind::poison_partial ? PoisonUse::harmless : PoisonUse::used;

  const bool is_atomic = hit.writes;
  if (is_atomic) return PoisonUse::used;
  if (read.evidence.poison_bytes_stored >= read.evidence.poison_bytes_read) {
    // Nobody means to copy a buffer that has nothing in it, but a library copies what it is told to.
    return read.buffer_was_fresh && !read.library_kernel && !read.launch_wrote_buffer ? PoisonUse::used
                                                                                      : PoisonUse::moved;
  }
  if (read.evidence.nan_stored != 0) return PoisonUse::used;
  // A vector load takes in padding, and the tail past the last element, which is then masked.
  if (hit.kind == HitKind::poison_partial) return PoisonUse::harmless;
  // Libraries load scratch ahead of the flag that says whether it is valid, as CUB's scans do, and they work through
  // the whole of an array that was sized for the worst case.
  if (read.librarys_own_scratch || (read.library_kernel && read.launch_wrote_buffer)) return PoisonUse::harmless;
  return PoisonUse::used;
}

bool is_header_library_kernel(std::string_view mangled_name) {
  return mangled_name.starts_with("_ZN3cub") || mangled_name.starts_with("_ZN6thrust");
}

}  // namespace gpucheck
