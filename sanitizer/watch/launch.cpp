#include "watch/launch.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

namespace gpucheck {

void Arguments::add(std::span<const std::byte> argument) {
  constexpr Address kLowest = Address{1} << 32;
  constexpr Address kHighest = Address{1} << 48;
  const bool is_scalar = argument.size() <= sizeof(Address);
  for (size_t at = 0; at < argument.size(); at += sizeof(Address)) {
    Address word = 0;
    std::memcpy(&word, argument.data() + at, std::min(sizeof word, argument.size() - at));
    if (is_scalar) zeros = mix(zeros, word == 0 ? 1 : 0);
    if (word >= kLowest && word < kHighest) {
      pointers.push_back({word, is_scalar});
    } else {
      values = mix(values, word);
    }
  }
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
