#pragma once

#include <string>

namespace gpucheck::command {

// Prints whether this machine, and `program` unless it is empty, can run GPU code and be checked. Returns 1 if there is
// a problem and 0 otherwise. Throws Failure if `program` cannot be read.
int doctor(const std::string& program, bool json);

}  // namespace gpucheck::command
