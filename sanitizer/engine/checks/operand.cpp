#include "engine/checks/operand.hpp"

#include <fmt/core.h>

#include "engine/checks/host_pointer.hpp"

namespace gpucheck {
namespace {

std::string role_of(const Operand& operand) {
  return operand.role != nullptr ? operand.role : fmt::format("operand {}", operand.number);
}

}  // namespace

std::optional<Finding> check_operand_place(std::string_view operation, const Operand& operand, const CopyPlace& place,
                                           bool device_reads_pageable, const Stack* stack) {
  const Allocation* buffer = place.allocation.get();
  if (place.space() == Space::pageable) {
    return host_pointer(fmt::format("{} was given pageable host memory ({:#x}) as {}", operation,
                                    operand.extent.address, role_of(operand)),
                        buffer, device_reads_pageable, stack);
  }
  if (!buffer->is_live()) {
    return Finding("use-after-free"_check, stack,
                   fmt::format("{} was given freed memory as {}", operation, role_of(operand)),
                   "keep the buffer until its last use, or pass the one that replaced it.")
        .about(*buffer);
  }
  if (!buffer->judged || operand.extent.end() <= place.usable_end) return std::nullopt;
  return Finding("out-of-bounds"_check, stack,
                 fmt::format("{} {} {} past the end of {}", operation, operand.writes ? "writes" : "reads",
                             count_of(operand.extent.end() - place.usable_end, "byte"), role_of(operand)),
                 "compare the sizes, the leading dimension and the transposition with the buffer's shape.")
      .about(*buffer, std::max(place.usable_end, operand.extent.address), operand.extent.end());
}

Finding unwritten_operand(std::string_view operation, const Operand& operand, const Allocation& buffer,
                          const ScanCounts& poison, const Stack* stack) {
  const std::string subject = buffer.name.empty() ? role_of(operand) : fmt::format("`{}`", buffer.name);
  Finding finding("uninit-read"_check, stack,
                  fmt::format("{} was read by {} before it was written: {} of {}", subject, operation, poison.found * 4,
                              count_of(operand.extent.bytes(), "byte")),
                  operand.advice == nullptr ? "write or clear the buffer before this call." : operand.advice);
  finding.about(buffer, poison.first, poison.end).freed_at = nullptr;
  return finding;
}

std::optional<Finding> check_tensor_map(const Allocation& buffer, const Extent& mapped, const ScanCounts& after,
                                        const Stack* stack) {
  // A kernel may load only the part of a cache that has been filled, so nothing less than all of it counts.
  if (after.found == 0 || after.found < mapped.row_bytes / 4 * mapped.rows * mapped.planes) return std::nullopt;
  Finding finding("uninit-read"_check, stack, "a kernel was given a tensor map of memory that was never written",
                  "write or upload the whole buffer before this launch, or allocate it zeroed.");
  finding.severity = Severity::warning;
  finding.notes.emplace_back(
      "These loads by the tensor copy engine were not traced. The launch stored nothing there, so it is taken to have "
      "loaded it.");
  finding.about(buffer, after.first, after.end).freed_at = nullptr;
  return finding;
}

}  // namespace gpucheck
