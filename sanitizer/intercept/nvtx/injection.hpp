// NVTX, both ways: the program's ranges come in, and the engine's marks go out.
#pragma once

#include <optional>
#include <string>

#include "engine/engine.hpp"

namespace gpucheck::nvtx {

// NVTX loads one tool. The engine takes that place, and passes every call on to the tool that had it. Returns a note
// for the summary if it cannot.
std::optional<std::string> take_over(Engine& engine);

}  // namespace gpucheck::nvtx
