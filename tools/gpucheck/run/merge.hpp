#pragma once

#include "cli/command_line.hpp"

namespace gpucheck::command {

// `gpucheck report`: merges saved reports, prints and saves the result, and returns the status that it calls for.
// Throws Failure or InputError.
int merge(const MergeRequest& request);

}  // namespace gpucheck::command
