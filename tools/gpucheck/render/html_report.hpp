#pragma once

#include <string>

#include "base/report.hpp"

namespace gpucheck::report {

// One page that loads nothing, and that can be read without its script.
std::string to_html(const Report& report);

}  // namespace gpucheck::report
