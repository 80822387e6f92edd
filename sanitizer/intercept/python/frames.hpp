// Python frames for every stack.
#pragma once

#include <optional>
#include <string>

#include "engine/base/stacks.hpp"

namespace gpucheck::python {

// Does nothing unless this process is CPython or links it. Call it before the interpreter starts.
// For a Python whose frames it cannot read, it gives a sentence that says so.
std::optional<std::string> read_frames_for(StackTable& stacks);

// Whether stacks have Python frames.
bool frames_are_read();

}  // namespace gpucheck::python
