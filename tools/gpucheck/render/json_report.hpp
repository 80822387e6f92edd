#pragma once

#include <string>

#include "base/report.hpp"

namespace gpucheck::report {

// The stored format, which docs/reports.md describes. Keys may be added to it, but never removed or redefined.
std::string to_json(const Report& report);

}  // namespace gpucheck::report
