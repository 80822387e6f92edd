// Reads programs and libraries without running them.
#pragma once

#include <string>

#include "facts.hpp"

namespace gpucheck::doctor {

// `name` is a program, as a shell would find it, or a shared library. Throws Failure.
Program read_program(const std::string& name);

// Throws Failure.
Binary read_engine(const std::string& path);

}  // namespace gpucheck::doctor
