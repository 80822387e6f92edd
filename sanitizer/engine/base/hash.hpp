// Quick hashes of numbers and addresses.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/base/host_device.hpp"

namespace gpucheck {

inline constexpr uint64_t kHashFactor = 0x9E3779B97F4A7C15;

// A hash of 1 to 64 bits, for the index into a table. A longer one starts with the shorter one.
constexpr size_t hash_bits(uint64_t key, int bits) { return key * kHashFactor >> (64 - bits); }

GPUCHECK_HOST_DEVICE constexpr uint64_t hash_step(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * kHashFactor;
  return hash ^ hash >> 29;
}

// The same, but a run of zeros does not stay zero, so its length counts.
constexpr uint64_t mix(uint64_t hash, uint64_t value) { return hash_step(hash, value) + 1; }

}  // namespace gpucheck
