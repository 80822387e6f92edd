#pragma once

#include <string_view>

#include "engine/findings/finding.hpp"

namespace gpucheck {

// Whether the function that frees memory from `deallocator` also takes memory from `allocator`.
bool frees(Allocator deallocator, Allocator allocator);

// Explains a free that is known to be wrong. `buffer` is what holds `address`, if anything does.
Finding bad_free(Address address, const Allocation* buffer, Allocator deallocator, const Stack* stack);

}  // namespace gpucheck
