#pragma once

#include <string>
#include <vector>

#include "protocol/options.hpp"

namespace gpucheck::command {

struct RunRequest {
  Options options;
  std::vector<std::string> command;
};

// Runs a program with the engine preloaded, and returns gpucheck's exit status. Throws Failure.
int run(const RunRequest& request);

}  // namespace gpucheck::command
