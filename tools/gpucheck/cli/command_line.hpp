#pragma once

#include <string>
#include <variant>
#include <vector>

#include "cli/install_kernel.hpp"
#include "run/follow.hpp"
#include "run/merge.hpp"
#include "run/run.hpp"

namespace gpucheck::command {

struct DoctorRequest {
  std::string program;
  bool json = false;
};

// For --help, explain and the like.
struct PrintRequest {
  std::string text;
};

using Request =
    std::variant<RunRequest, FollowRequest, InstallKernelRequest, MergeRequest, DoctorRequest, PrintRequest>;

struct Surroundings {
  std::string options;      // the text of GPUCHECK_OPTIONS
  bool is_checked = false;  // by another gpucheck
};

// Flags win over the options of the environment. Throws Failure or OptionError.
Request parse_command_line(const std::vector<std::string>& arguments, const Surroundings& surroundings);

}  // namespace gpucheck::command
