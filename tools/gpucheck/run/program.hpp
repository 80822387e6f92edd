#pragma once

#include <string>

namespace gpucheck::command {

// The file that a shell would run for `name`. Throws Failure if there is none, or if the dynamic loader would not
// preload the engine into it or into its #! interpreter.
std::string find_checkable_program(const std::string& name);

}  // namespace gpucheck::command
