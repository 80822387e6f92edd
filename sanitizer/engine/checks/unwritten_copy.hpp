#pragma once

#include <string>

#include "engine/checks/checker.hpp"

namespace gpucheck {

// The finding of uninit-upload and of uninit-download.
inline Finding unwritten_copy(const Checker& check, const PoisonCopied& copied, std::string fix) {
  const auto& [plan, scan, scanned, source, pattern] = copied;
  const uint64_t unwritten = scan.counts.found * 4;
  const std::string share = unwritten + 4 > scanned.bytes() ? "none of them was ever written"
                                                            : fmt::format("{} of them were never written", unwritten);
  Finding finding = check.finding(plan.stack,
                                  fmt::format("copied {} to the {}; {}", count_of(scanned.bytes(), "byte"),
                                              plan.is_upload() ? "device" : "host", share),
                                  std::move(fix));
  const Address source_address = plan.copy.from.extent.address;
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
  if (pattern != PoisonCopied::Pattern::plain) {
    finding.severity = Severity::advice;
    finding.notes.emplace_back(pattern == PoisonCopied::Pattern::unset_field
                                   ? "They are the same part of every record, which does no harm unless it is used."
                                   : "They look like the rounding of a size, which does no harm unless they are used.");
  }
  return finding;
}

}  // namespace gpucheck
