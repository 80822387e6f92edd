// The poison words. This header is compiled for the host and for the device.
#pragma once

#include <cstdint>

#include "engine/base/host_device.hpp"

namespace gpucheck {

// Each tag is a quiet NaN as fp16, bf16, fp32 and, doubled, as fp64.
struct Tags {
  uint32_t fresh;
  uint32_t host;
  uint32_t freed;
  uint32_t red_zone;

  // A cast between fp64 and fp32 keeps the top of a NaN's payload. These give an fp32, and the upper word of an fp64.
  GPUCHECK_HOST_DEVICE static uint32_t narrowed(uint32_t tag) {
    return 0x7F800000U | (tag & 0xFFFFFU) << 3 | tag >> 29;
  }
  GPUCHECK_HOST_DEVICE static uint32_t widened(uint32_t tag) { return 0x7FF00000U | (tag & 0x7FFFFFU) >> 3; }

  // NumPy's arrays start as fp64, and are often narrowed on the host.
  GPUCHECK_HOST_DEVICE bool is_unwritten(uint32_t word) const {
    return word == fresh || word == host || word == narrowed(host);
  }

  // Random bits fall in the tags' range once in 1,024 words. Ordinary floats and integers, with their usual NaNs and
  // INT_MAX, never do. So such words nearby show that a match may be chance.
  GPUCHECK_HOST_DEVICE bool is_lookalike(uint32_t word) const {
    return word - 0x7FC00001U < 0x003FFFFEU && !is_unwritten(word) && word != freed && word != red_zone &&
           word != 0x7FF80000U && word != 0x7FF00000U && word != 0x7FFF0000U;  // halves of usual NaNs and infinity
  }
};

constexpr Tags tags_for_seed(uint64_t seed) {
  // Upper halves below 0x7FF8 signal as fp64. The four tags differ in both halves.
  const auto tag = [seed](uint64_t index) {
    const uint64_t upper = 0x7FF8 + (seed % 7 + index) % 7;
    const uint64_t lower = 0x7F81 + (seed / 7 % 126 + 29 * index) % 126;
    return static_cast<uint32_t>(upper << 16 | lower);
  };
  return {tag(0), tag(1), tag(2), tag(3)};
}

// What a cast to another type made of poison. It stands for poison in the one buffer that the cast wrote.
struct CastPoison {
  uint64_t bits = 0;  // of 8 aligned bytes
  uint64_t mask = 0;  // which of them are known; 0 if no cast brought poison in
  // Anything else, such as the 0 that an integer gets, could as well be data once the buffer has been written.
  bool is_nan = false;

  GPUCHECK_HOST_DEVICE bool matches(uint64_t bytes) const { return mask != 0 && (bytes & mask) == bits; }
};

// A tag lies on aligned words, wherever a fill starts.
GPUCHECK_HOST_DEVICE uint8_t tag_byte(uint32_t tag, uint64_t address) {
  return static_cast<uint8_t>(tag >> (8 * (address & 3)));
}

}  // namespace gpucheck
