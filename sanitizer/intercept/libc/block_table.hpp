// A record of a few thousand heap blocks. It takes no lock and allocates nothing, so malloc and free can use it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "engine/base/hash.hpp"
#include "engine/base/stacks.hpp"

namespace gpucheck::heap {

struct Block {
  Address address = 0;
  uint64_t bytes = 0;
  const Stack* array_made_at = nullptr;  // if it is null, the return addresses are all that is known
  uint32_t depth = 0;
  std::array<Address, 16> return_addresses{};
};

// An address hashes to a set of slots. In a full set the newest block takes the place of the smallest, since a block
// that was just made and a large one are both likely to be copied. Only an array takes the place of an array.
class BlockTable {
 public:
  static constexpr int kSetBits = 9;
  static constexpr size_t kWays = sizeof(uint64_t);

  // `describe` writes the origin into a block that still holds its predecessor's. It is not called if there is no room.
  template <typename Describe>
  void add(Address address, uint64_t bytes, bool is_array, const Describe& describe) {
    const size_t index = set_of(address);
    Set& set = sets_[index];
    const std::optional<size_t> way = set.claim(address, is_array);
    if (!way) return;
    mark(index, *way, mark_of(address));
    set.ranks[*way].store(is_array ? bytes | kArrayRank : bytes, std::memory_order_relaxed);
    describe(origins_[index][*way]);
    set.addresses[*way].store(address, std::memory_order_release);
  }

  void remove(Address address) {
    const size_t index = set_of(address);
    if (!has_byte(marks_[index].load(std::memory_order_relaxed), mark_of(address))) return;
    Set& set = sets_[index];
    if (const std::optional<size_t> way = set.find(address)) set.addresses[*way].compare_exchange_strong(address, 0);
  }

  std::optional<uint64_t> bytes_at(Address start) const {
    const Set& set = sets_[set_of(start)];
    const std::optional<size_t> way = start > kBusy ? set.find(start) : std::nullopt;
    if (!way) return std::nullopt;
    const uint64_t bytes = set.bytes(*way);
    return set.addresses[*way] == start ? std::optional(bytes) : std::nullopt;
  }

  std::optional<Block> around(Address address) const {
    for (size_t index = 0; index < kSets; ++index) {
      const Set& set = sets_[index];
      for (size_t way = 0; way < kWays; ++way) {
        const Address start = set.addresses[way];
        const uint64_t bytes = set.bytes(way);
        if (start <= kBusy || address - start >= bytes) continue;
        Block block = origins_[index][way];
        block.address = start;
        block.bytes = bytes;
        if (set.addresses[way] == start) return block;
      }
    }
    return std::nullopt;
  }

 private:
  static constexpr size_t kSets = 1 << kSetBits;
  static constexpr Address kBusy = 1;
  static constexpr uint64_t kArrayRank = uint64_t{1} << 63;

  struct Choice {
    size_t way;
    Address owner;  // what the slot held when it was chosen
  };

  struct alignas(64) Set {
    std::array<std::atomic<Address>, kWays> addresses{};
    std::array<std::atomic<uint64_t>, kWays> ranks{};  // the size, with kArrayRank for an array

    uint64_t bytes(size_t way) const { return ranks[way] & ~kArrayRank; }

    std::optional<size_t> find(Address address) const {
      for (size_t way = 0; way < kWays; ++way) {
        if (addresses[way].load(std::memory_order_acquire) == address) return way;
      }
      return std::nullopt;
    }

    std::optional<size_t> lowest_below(uint64_t limit) const {
      std::optional<size_t> lowest;
      for (size_t way = 0; way < kWays; ++way) {
        const uint64_t rank = ranks[way].load(std::memory_order_relaxed);
        if (rank >= limit || addresses[way].load(std::memory_order_relaxed) == kBusy) continue;
        limit = rank;
        lowest = way;
      }
      return lowest;
    }

    std::optional<Choice> choose(Address address, bool is_array) const {
      if (const std::optional<size_t> own = find(address)) return Choice{*own, address};
      if (const std::optional<size_t> empty = find(0)) return Choice{*empty, 0};
      const std::optional<size_t> lowest = lowest_below(is_array ? UINT64_MAX : kArrayRank);
      if (!lowest) return std::nullopt;
      return Choice{*lowest, addresses[*lowest].load(std::memory_order_relaxed)};
    }

    // Leaves kBusy in the slot. A try fails only if another thread has just changed that slot.
    std::optional<size_t> claim(Address address, bool is_array) {
      for (size_t tries = 0; tries < kWays; ++tries) {
        const std::optional<Choice> choice = choose(address, is_array);
        if (!choice) break;
        auto [way, owner] = *choice;
        if (owner != kBusy && addresses[way].compare_exchange_strong(owner, kBusy)) return way;
      }
      return std::nullopt;
    }
  };

  static size_t set_of(Address address) { return hash_bits(address, kSetBits); }
  static uint8_t mark_of(Address address) { return hash_bits(address, kSetBits + 8); }

  static bool has_byte(uint64_t word, uint8_t byte) {
    constexpr uint64_t kOnes = 0x0101010101010101;
    const uint64_t difference = word ^ kOnes * byte;
    return ((difference - kOnes) & ~difference & kOnes << 7) != 0;
  }

  // Only the thread that has claimed a slot changes its byte.
  void mark(size_t index, size_t way, uint8_t mark) {
    const uint64_t change = static_cast<uint8_t>(marks_[index].load(std::memory_order_relaxed) >> 8 * way) ^ mark;
    if (change != 0) marks_[index].fetch_xor(change << 8 * way, std::memory_order_relaxed);
  }

  std::array<Set, kSets> sets_{};
  // A byte more of the hash of each slot's address. Every free looks here first, since this stays in the cache.
  std::array<std::atomic<uint64_t>, kSets> marks_{};
  std::array<std::array<Block, kWays>, kSets> origins_{};
};

}  // namespace gpucheck::heap
