// What the system says about itself, and about a process that is not our child.
#pragma once

#include <string>
#include <vector>

namespace gpucheck::report {

std::string host_name();

std::vector<std::string> command_of(int pid);

// False for a zombie, whose parent may be reading our standard error to the end before it waits.
bool is_running(int pid);

}  // namespace gpucheck::report
