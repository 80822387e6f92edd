#pragma once

#include <array>
#include <memory>
#include <vector>

#include "engine/base/stacks.hpp"

namespace gpucheck {

// A value for each call site, which never moves. A program's steps visit their sites in the order of the sites'
// numbers, so this reads memory in sequence where a hash table would miss the cache on every call.
template <class Value>
class SiteTable {
 public:
  Value& operator[](const Stack* site) {
    const size_t number = site != nullptr ? site->number : 0;
    if (number / kPageSites >= pages_.size()) pages_.resize(number / kPageSites + 1);
    std::unique_ptr<Page>& page = pages_[number / kPageSites];
    if (!page) page = std::make_unique<Page>();
    Entry& entry = (*page)[number % kPageSites];
    entry.site = site;
    entry.is_used = true;
    return entry.value;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const std::unique_ptr<Page>& page : pages_) {
      if (!page) continue;
      for (const Entry& entry : *page) {
        if (entry.is_used) visit(entry.site, entry.value);
      }
    }
  }

  void clear() { pages_.clear(); }

 private:
  static constexpr size_t kPageSites = 64;

  struct Entry {
    const Stack* site = nullptr;
    bool is_used = false;
    Value value{};
  };
  using Page = std::array<Entry, kPageSites>;

  std::vector<std::unique_ptr<Page>> pages_;
};

}  // namespace gpucheck
