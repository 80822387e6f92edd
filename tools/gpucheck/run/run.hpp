#pragma once

#include "cli/command_line.hpp"

namespace gpucheck::command {

// Runs a program with the engine preloaded, and returns gpucheck's exit status. Throws Failure.
int run(const RunRequest& request);

}  // namespace gpucheck::command
