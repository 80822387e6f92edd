#pragma once

#include <string>
#include <string_view>

namespace gpucheck::command {

// The completion script for bash, zsh or fish, made from the tables. Throws Failure for another shell.
std::string completion_script(std::string_view shell);

}  // namespace gpucheck::command
