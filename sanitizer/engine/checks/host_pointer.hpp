#pragma once

#include <string>
#include <utility>

#include "engine/findings/finding.hpp"

namespace gpucheck {

inline Finding host_pointer(std::string message, const Allocation* heap_block, bool device_reads_pageable,
                            const Stack* stack) {
  Finding finding(
      "host-pointer"_check, stack, std::move(message),
      "copy the data to the device and pass that pointer. A struct that is copied keeps its host pointers.");
  if (device_reads_pageable) {
    finding.severity = Severity::advice;
    finding.notes.emplace_back("This device can reach pageable memory, slowly. Most cannot.");
  }
  if (heap_block != nullptr) finding.about(*heap_block);
  return finding;
}

}  // namespace gpucheck
