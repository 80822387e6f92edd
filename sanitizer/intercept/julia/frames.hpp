// Julia frames for every stack.
#pragma once

#include <optional>
#include <string>

#include "engine/base/stacks.hpp"

namespace gpucheck::julia {

// Does nothing unless this process is Julia or links it. For a Julia whose frames it cannot read, it gives a sentence
// that says so.
std::optional<std::string> read_frames_for(StackTable& stacks);

}  // namespace gpucheck::julia
