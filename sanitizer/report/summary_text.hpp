#pragma once

#include <string>

#include "report/report.hpp"
#include "report/terminal_text.hpp"

namespace gpucheck::report {

// What was found, what was checked and what was not.
std::string summary_text(const Report& report, const Palette& palette);

}  // namespace gpucheck::report
