// Stray writes that were found afterwards, in a red zone or in quarantined memory.
#pragma once

#include "engine/findings/finding.hpp"
#include "engine/probes/scan.hpp"

namespace gpucheck {

// `launch` is the launch that the check followed, or null if the buffer was being freed or the program was ending.
Finding red_zone_overwritten(const Allocation& buffer, const ScanCounts& damage, const Stack* launch);

Finding freed_memory_overwritten(const Allocation& buffer, const ScanCounts& damage);

}  // namespace gpucheck
