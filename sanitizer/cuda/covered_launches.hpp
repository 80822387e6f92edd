#pragma once

#include <optional>

#include "core/tally.hpp"

namespace gpucheck::cuda {

// Set while a library call whose operands were checked is launching its kernels. They need no trace, and count as this.
inline thread_local std::optional<Counter> launches_covered_as;

}  // namespace gpucheck::cuda
