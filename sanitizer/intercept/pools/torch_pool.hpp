// The tensors in PyTorch's caching allocator.
#pragma once

#include "engine/policy/watches.hpp"

namespace gpucheck::python {

// Call it once, when `c10_cuda` first asks the driver for memory: its allocators exist then, and hold no tensor yet.
void watch_torch_pool(Watches& watches, const Module& c10_cuda);

}  // namespace gpucheck::python
