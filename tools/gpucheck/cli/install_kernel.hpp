#pragma once

#include <string>

#include "protocol/options.hpp"

namespace gpucheck::command {

struct InstallKernelRequest {
  Options options;
  std::string python;
};

// Becomes the request's Python, which installs the Jupyter kernel. Throws Failure if it cannot.
[[noreturn]] void install_kernel(const InstallKernelRequest& request);

}  // namespace gpucheck::command
