#pragma once

namespace gpucheck {

// Puts the engine first in line for SIGSEGV. The program's handler, whenever it is set, still gets every signal.
void install_fault_handler();

}  // namespace gpucheck
