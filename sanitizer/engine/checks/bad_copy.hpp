// bad-copy, and use-after-free by a copy.
#pragma once

#include <optional>
#include <string_view>

#include "engine/findings/finding.hpp"

namespace gpucheck {

// What the call says about one side of a copy.
enum class Claim {
  host,
  device,
  either,
  opaque,  // a CUDA array, or the missing source of a memset
};

struct CopySide {
  Extent extent;
  Claim claim = Claim::opaque;
};

// What is really there.
struct CopyPlace {
  AllocationPtr allocation;  // null for pageable memory that is not known to be a heap block
  Address usable_end = UINT64_MAX;

  Space space() const { return allocation ? allocation->space : Space::pageable; }
};

std::optional<Finding> check_copy(const CopySide& to, const CopyPlace& to_place, const CopySide& from,
                                  const CopyPlace& from_place, std::string_view noun, const Stack* stack);

}  // namespace gpucheck
