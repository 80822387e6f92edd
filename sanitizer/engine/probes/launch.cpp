#include "engine/probes/launch.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_set>

namespace gpucheck {

void Arguments::add(std::span<const std::byte> argument) {
  constexpr Address kLowest = Address{1} << 32;
  constexpr Address kHighest = Address{1} << 48;
  const bool is_scalar = argument.size() <= sizeof(Address);
  uint64_t others = 0;
  size_t at = 0;
  const auto take = [&](Address word) {
    if (word - kLowest < kHighest - kLowest) {
      pointers.push_back({word, static_cast<uint16_t>(words + at / sizeof word), is_scalar});
    } else {
      others = std::rotl(others, 7) + word;
    }
  };
  Address word = 0;
  for (; at + sizeof word <= argument.size(); at += sizeof word) {
    std::memcpy(&word, argument.data() + at, sizeof word);
    take(word);
  }
  if (at < argument.size()) {
    word = 0;
    for (size_t end = argument.size(); end > at; --end) word = word << 8 | static_cast<Address>(argument[end - 1]);
    take(word);
  }
  words += (argument.size() + sizeof word - 1) / sizeof word;
  if (is_scalar) zeros = mix(zeros, word == 0 ? 1 : 0);
  values = mix(values, others);
}

void Arguments::merge(const Arguments& other) {
  pointers.insert(pointers.end(), other.pointers.begin(), other.pointers.end());
  zeros = mix(zeros, other.zeros);
  values = mix(values, other.values);
}

void Arguments::drop_repeated_pointers() {
  std::unordered_set<Address> seen;
  const auto is_repeat = [&](const Pointer& pointer) { return !seen.insert(pointer.address).second; };
  pointers.erase(std::remove_if(pointers.begin(), pointers.end(), is_repeat), pointers.end());
}

uint64_t Arguments::pointer_hash() const {
  uint64_t hash = 0;
  for (const Pointer& pointer : pointers) hash = mix(hash, pointer.address);
  return hash;
}

}  // namespace gpucheck
