// Poison for the C heap, and a record of some of its blocks. None of this takes a lock or allocates.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/extent.hpp"

namespace gpucheck::heap {

struct Block {
  Address address = 0;
  uint64_t bytes = 0;
  uint32_t depth = 0;
  std::array<Address, 16> return_addresses{};
};

void start(std::optional<uint32_t> tag);

// The first `kept` bytes hold the program's data already.
void allocated(void* block, size_t bytes, size_t kept = 0);
void freed(const void* block);

std::optional<uint64_t> bytes_of_block_at(Address start);
std::optional<Block> block_around(Address address);

}  // namespace gpucheck::heap
