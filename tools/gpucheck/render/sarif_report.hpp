#pragma once

#include <string>

#include "base/report.hpp"

namespace gpucheck::report {

// SARIF 2.1.0, with the paths inside the run's root relative to it.
std::string to_sarif(const Report& report);

}  // namespace gpucheck::report
