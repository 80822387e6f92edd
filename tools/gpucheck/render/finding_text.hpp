#pragma once

#include <string>

#include "base/report.hpp"
#include "base/terminal_text.hpp"

namespace gpucheck::report {

// The story of one finding: what happened, when and where, to which memory, and how to fix it.
std::string finding_text(const Finding& finding, const Palette& palette);

// As in `error[uninit-read]`.
std::string finding_label(const Finding& finding, const Palette& palette);

}  // namespace gpucheck::report
