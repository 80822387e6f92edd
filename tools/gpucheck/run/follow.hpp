#pragma once

#include "cli/command_line.hpp"

namespace gpucheck::command {

// Reports for a program that links the engine. Returns 0 at once, and leaves the work to a detached process, in which
// it returns when the program has ended. Throws Failure before it detaches.
int follow(const FollowRequest& request);

}  // namespace gpucheck::command
