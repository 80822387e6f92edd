#pragma once

namespace gpucheck::julia {

// Lets the engine's unwinder pass through code that was generated at run time. False if it cannot.
bool unwind_generated_code();

}  // namespace gpucheck::julia
