// The stacks of interrupted threads. A BLAS worker often faults first, with no frame of the user's on its own.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <vector>

#include "engine/base/extent.hpp"

namespace gpucheck {

// Leaves the stack that `context` interrupted where `stack_of_waiting_thread` will find it.
void offer_stack(const ucontext_t& context);

// From the interrupted instruction outwards, each as if it were a return address.
std::vector<Address> interrupted_stack(const ucontext_t& context);

bool reaches_executable(const std::vector<Address>& stack);

// Asks the other threads, by SIGSEGV, for a stack that reaches the executable. The main thread's comes first.
std::vector<Address> stack_of_waiting_thread();
bool is_stack_request(const siginfo_t& signal);

}  // namespace gpucheck
