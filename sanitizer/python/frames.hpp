// Python frames for every stack.
#pragma once

#include "core/session.hpp"

namespace gpucheck::python {

// Does nothing unless this process is CPython or links it. Call it before the interpreter starts.
void read_frames_for(Session& session);

// Whether stacks have Python frames.
bool frames_are_read();

}  // namespace gpucheck::python
