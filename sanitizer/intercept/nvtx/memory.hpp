// NVTX's memory extension, with which a pool describes its blocks.
#pragma once

#include <cstdint>
#include <span>

namespace gpucheck::nvtx {

// What NVTX puts in a slot that no tool has filled.
constexpr intptr_t kDisabledSlot = 1;

// Call it once the other tool has filled in its own functions.
void watch_memory(uint16_t compatibility, std::span<intptr_t> slots);

}  // namespace gpucheck::nvtx
