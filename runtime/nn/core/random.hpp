// Random numbers as a pure function of a key and a counter, so that every device and every resumed run agrees.
#pragma once

#include <cstdint>

#include "gpucheck/launch.hpp"

namespace gpucheck::nn::detail {

// SplitMix64's output for position `counter` of the sequence that starts at `key`.
GPUCHECK_KERNEL inline uint64_t random_bits(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31);
}

// In [0, 1).
GPUCHECK_KERNEL inline float random_unit(uint64_t key, uint64_t counter) {
  return static_cast<float>(random_bits(key, counter) >> 40) * 0x1p-24F;
}

// Where `position` goes in a shuffle of `count` items, with no table. A Feistel network permutes the next power of
// four, and is applied again until it lands below `count`.
GPUCHECK_KERNEL inline uint64_t shuffled(uint64_t position, uint64_t count, uint64_t key) {
  unsigned half = 1;
  while (((count - 1) >> half >> half) != 0) ++half;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    uint64_t left = position >> half;
    uint64_t right = position & mask;
    for (uint64_t round = 0; round < 6; ++round) {
      const uint64_t mixed = left ^ (random_bits(key, right * 8 + round) & mask);
      left = right;
      right = mixed;
    }
    position = left << half | right;
  } while (position >= count);
  return position;
}

// The sample that an epoch uses at `position`.
GPUCHECK_KERNEL inline uint64_t shuffled_in_epoch(uint64_t position, uint64_t count, uint64_t seed, int64_t epoch) {
  return shuffled(position, count, random_bits(seed, static_cast<uint64_t>(epoch)));
}

// What a model's seed is used for. Changing these would change how a saved run goes on.
enum class Purpose : uint64_t { weights, layers, shuffling, splitting };

inline uint64_t key_for(uint64_t seed, Purpose purpose, uint64_t index = 0) {
  return random_bits(random_bits(seed, static_cast<uint64_t>(purpose)), index);
}

}  // namespace gpucheck::nn::detail
