#pragma once

namespace gpucheck {

// Puts the engine first in line for SIGSEGV. The program's handler, whenever it is set, still gets every signal.
void install_fault_handler();

// For the thread that is in `exit`. cudart and the tracer are torn down under the threads that still call them, which
// natively are seldom there long enough to fault. From now on, such a fault waits for the process to end.
void hold_faults_of_other_threads();

}  // namespace gpucheck
