#pragma once

#include <vector>

#include "report/report.hpp"

namespace gpucheck::report {

enum class FrameRole {
  user,
  library,  // folded
  hidden,   // gpucheck's own runtime, and what runs before main or a thread's function
};

// One role for each frame. It takes the whole stack, because some frames are only known by their neighbours.
std::vector<FrameRole> roles_of(const Stack& stack);

}  // namespace gpucheck::report
