#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "engine/base/extent.hpp"

namespace gpucheck {

// Tells, without a lock, that an address is none of the engine's concern.
class AddressFilter {
 public:
  // False for most addresses of the host's heap and stacks, and never for one that was added.
  bool may_hold(Address address) const {
    const uint64_t zone = address >> kZoneBits;
    return (zones_[zone / 64 % zones_.size()].load(std::memory_order_relaxed) >> zone % 64 & 1) != 0;
  }

  void add(Address begin, Address end) {
    const uint64_t first = begin >> kZoneBits;
    for (uint64_t zone = first; zone <= std::min(end >> kZoneBits, first + 64 * zones_.size()); ++zone) {
      if (!may_hold(zone << kZoneBits)) zones_[zone / 64 % zones_.size()] |= uint64_t{1} << zone % 64;
    }
  }

 private:
  static constexpr int kZoneBits = 26;  // glibc's arenas have such zones to themselves

  std::array<std::atomic<uint64_t>, 512> zones_{};
};

}  // namespace gpucheck
