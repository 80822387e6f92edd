#pragma once

#include <string_view>
#include <vector>

#include "base/report.hpp"

namespace gpucheck::report {

enum class FrameRole {
  user,
  library,  // folded
  hidden,   // gpucheck's own runtime, and what runs before main or a thread's function
};

// One role for each frame. It takes the whole stack, because some frames are only known by their neighbours.
std::vector<FrameRole> roles_of(const Stack& stack);

// Whether nothing in this binary can be the user's.
bool is_library_module(std::string_view path);

// Whether the finding is about an instruction of a kernel that the user wrote.
bool is_in_users_kernel(const Finding& finding);

// The user's own frames, innermost first.
std::vector<const Frame*> user_frames(const Stack& stack);

// The user's innermost frame, if possible one with a line, or failing that any frame. Null for an empty stack.
const Frame* main_frame(const Stack& stack);

}  // namespace gpucheck::report
