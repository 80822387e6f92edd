#include "engine/checks/bad_copy.hpp"

#include <fmt/core.h>

namespace gpucheck {
namespace {

std::optional<Finding> check_side(const CopySide& side, const CopyPlace& place, bool is_source, std::string_view noun,
                                  const Stack* stack) {
  if (side.claim == Claim::opaque) return std::nullopt;
  const std::string_view role = is_source ? "source" : "destination";
  const Allocation* buffer = place.allocation.get();
  if (buffer != nullptr && !buffer->is_live()) {
    return Finding("use-after-free"_check, stack, fmt::format("the {} of a {} was already freed", role, noun),
                   fmt::format("free the buffer after the last {} that uses it.", noun))
        .about(*buffer);
  }
  if (side.claim == Claim::host && place.space() == Space::device) {
    return Finding(
               "bad-copy"_check, stack,
               fmt::format("the direction of a copy says that its {} is on the host, but it is on the device", role),
               "correct the direction or swap the two pointers; cudaMemcpyDefault works the direction out.")
        .about(*buffer);
  }
  if (side.claim == Claim::device && place.space() == Space::pageable) {
    return Finding("bad-copy"_check, stack,
                   fmt::format("the {} of a {} should be on the device, but {:#x} is not device memory", role, noun,
                               side.extent.address),
                   "pass the device pointer here, and check the direction and the order of the arguments.");
  }
  if (buffer != nullptr && buffer->judged && side.extent.end() > place.usable_end) {
    return Finding("bad-copy"_check, stack,
                   fmt::format("a {} of {} runs {} past the end of its {}", noun, count_of(side.extent.bytes(), "byte"),
                               count_of(side.extent.end() - place.usable_end, "byte"), role),
                   "compare the size and the offset with the allocation's; both count bytes, not elements.")
        .about(*buffer, std::max(place.usable_end, side.extent.address), side.extent.end());
  }
  return std::nullopt;
}

bool overlap(const Extent& a, const Extent& b) {
  if (a.address == b.address || a.address >= b.end() || b.address >= a.end()) return false;
  if (a.is_contiguous() && b.is_contiguous()) return true;
  if (a.planes != 1 || b.planes != 1 || a.pitch != b.pitch || a.pitch == 0) return false;
  // Rows of one matrix may interleave, as when one column is copied to another.
  const uint64_t shift = (std::max(a.address, b.address) - std::min(a.address, b.address)) % a.pitch;
  return shift < a.row_bytes || a.pitch - shift < a.row_bytes;
}

}  // namespace

std::optional<Finding> check_copy(const CopySide& to, const CopyPlace& to_place, const CopySide& from,
                                  const CopyPlace& from_place, std::string_view noun, const Stack* stack) {
  if (auto finding = check_side(to, to_place, false, noun, stack)) return finding;
  if (auto finding = check_side(from, from_place, true, noun, stack)) return finding;
  if (to.claim == Claim::opaque || from.claim == Claim::opaque || !overlap(to.extent, from.extent)) return std::nullopt;

  Finding finding(
      "bad-copy"_check, stack,
      fmt::format("the source and the destination of a copy of {} overlap", count_of(to.extent.bytes(), "byte")),
      "copy through a second buffer; CUDA has no memmove.");
  if (to_place.allocation) {
    finding.about(*to_place.allocation, std::max(to.extent.address, from.extent.address),
                  std::min(to.extent.end(), from.extent.end()));
  }
  return finding;
}

}  // namespace gpucheck
