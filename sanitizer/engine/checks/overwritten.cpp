#include "engine/checks/overwritten.hpp"

#include <fmt/core.h>

namespace gpucheck {

Finding red_zone_overwritten(const Allocation& buffer, const ScanCounts& damage, const Stack* launch) {
  const Stack* suspect = buffer.written_at != nullptr ? buffer.written_at : buffer.allocated_at;
  Finding finding("out-of-bounds"_check, launch != nullptr ? launch : suspect,
                  fmt::format("{} past the end of a buffer changed", count_of(damage.end - damage.first, "byte")),
                  "check the index against the buffer's size; --trace=all names the kernel's line and thread.");
  finding.notes.emplace_back(launch != nullptr
                                 ? "This was seen right after this launch, which writes to the buffer."
                                 : "This was seen later. The stack is that of the buffer's last known use.");
  finding.about(buffer, damage.first, damage.end).freed_at = nullptr;
  return finding;
}

Finding freed_memory_overwritten(const Allocation& buffer, const ScanCounts& damage) {
  Finding finding("use-after-free"_check, buffer.freed_at,
                  fmt::format("{} of a buffer changed after it was freed here", count_of(damage.found, "byte")),
                  "look for a pointer to it that is kept on the device; --trace=all names the kernel.");
  return finding.about(buffer, damage.first, damage.end);
}

}  // namespace gpucheck
