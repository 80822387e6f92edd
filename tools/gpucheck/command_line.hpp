#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/options.hpp"

namespace gpucheck::command {

struct RunRequest {
  Options options;
  std::vector<std::string> command;
};

struct FollowRequest {
  Options options;
  std::string folder;
  int pid = 0;
};

struct InstallKernelRequest {
  Options options;
  std::string python;
};

// For --help and --version.
struct PrintRequest {
  std::string text;
};

using Request = std::variant<RunRequest, FollowRequest, InstallKernelRequest, PrintRequest>;

// Flags win over `environment_options`, the text of GPUCHECK_OPTIONS. Throws Failure or OptionError.
Request parse_command_line(std::vector<std::string> arguments, const std::string& environment_options);

}  // namespace gpucheck::command
