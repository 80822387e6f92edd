#pragma once

#include <string>
#include <vector>

#include "protocol/options.hpp"

namespace gpucheck::command {

struct MergeRequest {
  Options options;
  std::vector<std::string> files;
};

// `gpucheck report`: merges saved reports, prints and saves the result, and returns the status that it calls for.
// Throws Failure or InputError.
int merge(const MergeRequest& request);

}  // namespace gpucheck::command
