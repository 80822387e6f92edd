#pragma once

#include "engine/findings/ledger.hpp"

namespace gpucheck {

// Adds who holds the memory to the finding of a failed allocation. `live` has blocks in the place of their pools.
void explain_out_of_memory(Finding& finding, const std::vector<AllocationPtr>& live, uint64_t pool_bytes,
                           Ledger& ledger);

}  // namespace gpucheck
