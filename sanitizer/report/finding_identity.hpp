#pragma once

#include <string>

#include "report/report.hpp"

namespace gpucheck::report {

// Text that is equal for two symbolized findings when they are the same fault: the same complaint, apart from its
// numbers, from the same lines of the user's code, about memory that was allocated on the same lines.
std::string identity_of(const Finding& finding);

}  // namespace gpucheck::report
