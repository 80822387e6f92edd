#include "engine/checks/uninit_copy.hpp"

#include <fmt/core.h>

#include "engine/probes/unwritten.hpp"

namespace gpucheck {

std::optional<Finding> check_copied_bytes(Check check, const ScanResult& scan, const Extent& scanned,
                                          Address source_address, const Allocation* source, const Stack* stack) {
  if (!holds_poison(scan, scanned) || is_struct_padding(scan, scanned)) return std::nullopt;
  const uint64_t unwritten = scan.counts.found * 4;
  // NVIDIA's libraries copy their own half-filled descriptors, but also a user's whole matrix.
  if (stack->origin == Origin::vendor && unwritten + 4 <= scanned.bytes()) return std::nullopt;

  const bool upload = check == "uninit-upload"_check;
  const std::string share = unwritten + 4 > scanned.bytes() ? "none of them was ever written"
                                                            : fmt::format("{} of them were never written", unwritten);
  Finding finding(
      check, stack,
      fmt::format("copied {} to the {}; {}", count_of(scanned.bytes(), "byte"), upload ? "device" : "host", share),
      upload ? "write every element before the upload, allocate the array zeroed (calloc, std::vector, "
               "zeros), or copy only the part that is in use."
             : "check that the kernel's grid and bounds cover the whole buffer, clear it first, or copy "
               "only the part that is in use.");
  if (source != nullptr && (scanned.address == source_address || scanned.is_contiguous())) {
    const Address shift = source_address - scanned.address;
    finding.about(*source, scan.counts.first + shift, scan.counts.end + shift).buffer->unwritten = scan;
  } else if (source != nullptr) {
    finding.about(*source);
  } else {
    finding.notes.push_back(fmt::format("They lie between bytes {} and {} of the copy.",
                                        scan.counts.first - scanned.address, scan.counts.end - scanned.address));
  }
  finding.freed_at = nullptr;
  if (const bool is_field = is_unset_field(scan, scanned); is_field || is_rounding_of_size(scan, scanned)) {
    finding.severity = Severity::advice;
    finding.notes.emplace_back(is_field
                                   ? "They are the same part of every record, which does no harm unless it is used."
                                   : "They look like the rounding of a size, which does no harm unless they are used.");
  }
  return finding;
}

}  // namespace gpucheck
