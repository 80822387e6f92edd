#pragma once

#include <optional>
#include <unordered_set>

#include "engine/model/allocation.hpp"

namespace gpucheck {

// Tells whether a static variable of the program points to an allocation. It reads them all on the first question.
class StaticData {
 public:
  bool operator()(const Allocation& allocation);

 private:
  std::optional<std::unordered_set<Address>> pointers_;
};

}  // namespace gpucheck
