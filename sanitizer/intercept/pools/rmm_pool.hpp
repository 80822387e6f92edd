#pragma once

#include "engine/base/stacks.hpp"

namespace gpucheck {

// Whether this allocation is for one of RMM's resources that carve memory up. Its default and its asynchronous one ask
// CUDA for each buffer, and so hide nothing.
bool is_for_rmm_pool(const Stack& stack);

}  // namespace gpucheck
