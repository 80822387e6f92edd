#pragma once

#include "base/report.hpp"

namespace gpucheck::report {

// Whether this is advice against a wait inside a Thrust or CUB algorithm that hands a value to the host. Its caller
// cannot drop that wait, nor the download and the free that go with it. Only symbols tell, so the engine cannot.
bool advises_against_needed_wait(const Finding& finding);

}  // namespace gpucheck::report
