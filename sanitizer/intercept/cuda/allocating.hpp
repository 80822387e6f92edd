// What all hooks that allocate device memory share.
#pragma once

#include <functional>

#include "intercept/cuda/driver_call.hpp"

namespace gpucheck::cuda {

// Calls `attempt` with the red zone to add. If memory is short, the quarantine gives way, and then the red zone, which
// is set to 0. The engine is told of the outcome.
CUresult allocate(Call& call, uint64_t bytes, uint64_t& red_zone, const std::function<CUresult(uint64_t)>& attempt);

// This thread's latest cuMemAlloc, and which of its calls that was.
inline constinit thread_local std::pair<Address, uint64_t> latest_allocation;

// Physical memory that has been created and not yet mapped, so that the engine has no record of it.
inline constinit std::atomic<uint64_t> unmapped_bytes{0};

// For a call whose size cannot be changed.
CUresult allocate(Call& call, uint64_t bytes);

// Frees what the quarantine holds of `context`, which must be idle and current. True if that was anything.
bool empty_quarantine(Engine& engine, const Context& context, bool in_streams_too = true);

// For memory that is about to be handed to the program for use on any stream.
void add_with_blocking_fill(Call& call, Context& context, const Allocation& buffer);

}  // namespace gpucheck::cuda
