#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/report.hpp"

namespace gpucheck::report {

// The frames at `offset` from the start of the cubin's symbol `function`, innermost first. There is always one: a
// cubin that is missing, damaged or built without lines gives the function alone.
Stack device_frames(std::string_view cubin, const std::string& function, uint64_t offset);

}  // namespace gpucheck::report
