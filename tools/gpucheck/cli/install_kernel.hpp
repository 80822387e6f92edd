#pragma once

#include "cli/command_line.hpp"

namespace gpucheck::command {

// Becomes the request's Python, which installs the Jupyter kernel. Throws Failure if it cannot.
[[noreturn]] void install_kernel(const InstallKernelRequest& request);

}  // namespace gpucheck::command
