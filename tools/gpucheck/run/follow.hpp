#pragma once

#include <string>

#include "protocol/options.hpp"

namespace gpucheck::command {

struct FollowRequest {
  Options options;
  std::string folder;
  int pid = 0;
};

// Reports for a program that links the engine. Returns 0 at once, and leaves the work to a detached process, in which
// it returns when the program has ended. Throws Failure before it detaches.
int follow(const FollowRequest& request);

}  // namespace gpucheck::command
