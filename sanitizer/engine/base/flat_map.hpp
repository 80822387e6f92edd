#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "engine/base/hash.hpp"

namespace gpucheck {

// Small values by number, in one array. A framework evicts the engine's data between any two calls, and a look-up here
// misses the cache once where std::unordered_map's misses it three times. Inserting may move the values.
template <class Value>
class FlatMap {
 public:
  Value& operator[](uint64_t key) {
    Entry* entry = &entries_[index_of(key)];
    if (entry->is_used) return entry->value;
    if (2 * ++size_ > entries_.size()) {
      grow();
      entry = &entries_[index_of(key)];
    }
    *entry = {key, Value{}, true};
    return entry->value;
  }

  // Value{} if there is none.
  Value get(uint64_t key) const { return entries_[index_of(key)].value; }

  size_t size() const { return size_; }

 private:
  struct Entry {
    uint64_t key = 0;
    Value value{};
    bool is_used = false;
  };

  size_t index_of(uint64_t key) const {
    size_t index = hash_bits(key, std::countr_zero(entries_.size()));
    while (entries_[index].is_used && entries_[index].key != key) index = (index + 1) & (entries_.size() - 1);
    return index;
  }

  [[gnu::noinline]] void grow() {
    for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(2 * entries_.size()))) {
      if (entry.is_used) entries_[index_of(entry.key)] = entry;
    }
  }

  std::vector<Entry> entries_ = std::vector<Entry>(16);
  size_t size_ = 0;
};

}  // namespace gpucheck
