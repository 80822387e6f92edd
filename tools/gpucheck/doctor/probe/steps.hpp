// The steps of the self-test. Each returns "ok TEXT" or "skipped TEXT", or throws StepFailure.
#pragma once

#include <string>

namespace gpucheck::probe {

std::string round_trip();
std::string multiply_with_kernel();
std::string multiply_with_cublas(const char* library);

// These are run under gpucheck: a kernel reads unwritten memory, and a copy overruns its buffer.
std::string commit_faults();
std::string commit_emulated_faults();

}  // namespace gpucheck::probe
