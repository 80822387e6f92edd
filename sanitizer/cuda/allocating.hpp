// What all hooks that allocate device memory share.
#pragma once

#include <functional>

#include "cuda/driver_call.hpp"

namespace gpucheck::cuda {

// Calls `attempt` with the red zone to add. If memory is short, the quarantine gives way, and then the red zone, which
// is set to 0. The outcome goes to the error watch.
CUresult allocate(Call& call, uint64_t bytes, uint64_t& red_zone, const std::function<CUresult(uint64_t)>& attempt);

// For a call whose size cannot be changed.
CUresult allocate(Call& call, uint64_t bytes);

// How to fill memory that is about to be handed to the program for use on any stream.
MemoryWatch::Fill blocking_fill(Context& context);

}  // namespace gpucheck::cuda
