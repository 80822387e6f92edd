#pragma once

#include <string>

#include "report/report.hpp"
#include "report/terminal_text.hpp"

namespace gpucheck::report {

// A line for each of the user's frames and for each run of library frames. The user's innermost line on the device
// and on the host is quoted from its source file.
std::string stack_text(const Stack& stack, const Palette& palette);

// The user's innermost frame as `file:line` or `module+offset`, or failing that any frame. Empty for an empty stack.
std::string main_place(const Stack& stack);

}  // namespace gpucheck::report
