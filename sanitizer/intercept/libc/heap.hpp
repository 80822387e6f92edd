// Poison for the C heap, and a record of some of its blocks. None of this takes a lock or allocates.
#pragma once

#include <cstdint>
#include <optional>

#include "intercept/libc/block_table.hpp"

namespace gpucheck::heap {

void start(std::optional<uint32_t> tag);

// The first `kept` bytes hold the program's data already.
void allocated(void* block, size_t bytes, size_t kept = 0);
void freed(const void* block);

// Says that a block holds an array, which is likelier than others to be uploaded. `stack` may be null.
void array_allocated(void* block, size_t bytes, const Stack* stack);
// For a block that a library hands out again from a cache of its own.
void reused(void* block, size_t bytes);

// Calls `handler` once, before the block that holds `address` is freed. Only the latest few addresses are watched.
void watch(Address address, void (*handler)(const Extent& block));

std::optional<uint64_t> bytes_of_block_at(Address start);
std::optional<Block> block_around(Address address);

}  // namespace gpucheck::heap
