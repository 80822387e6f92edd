#pragma once

#include <map>
#include <string>

#include "engine/base/extent.hpp"

namespace gpucheck::python {

// The symbols of an ELF file that start with `prefix`, exported or not. Empty if it is stripped or cannot be read.
std::map<std::string, Address> symbols_in(const std::string& path, std::string_view prefix);

}  // namespace gpucheck::python
