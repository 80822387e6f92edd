// uninit-upload and uninit-download.
#pragma once

#include <optional>

#include "engine/findings/finding.hpp"
#include "engine/probes/scan.hpp"

namespace gpucheck {

// `scanned` is either side of the copy, `source_address` is where the copy read, and `source` holds that, if known.
std::optional<Finding> check_copied_bytes(Check check, const ScanResult& scan, const Extent& scanned,
                                          Address source_address, const Allocation* source, const Stack* stack);

}  // namespace gpucheck
