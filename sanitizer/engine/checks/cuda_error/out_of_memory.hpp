#pragma once

#include "engine/checks/checker.hpp"

namespace gpucheck {

// Adds who holds the device's memory, and what would help, to the finding of a failed allocation.
void explain_out_of_memory(Finding& finding, const Failure& failure, const Checker& check);

}  // namespace gpucheck
