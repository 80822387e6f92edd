#pragma once

#include <string>
#include <vector>

#include "base/report.hpp"

namespace gpucheck::report {

// Printable sentences about what was not checked, beyond what the counters show.
std::vector<std::string> gap_sentences(const Report& report);

// Why --strict fails the run whatever its findings, as phrases. Empty if everything was checked.
std::vector<std::string> missing_coverage(const Report& report);

// Whether gpucheck itself failed so badly that a lack of findings means nothing.
bool is_void(const Coverage& coverage);

}  // namespace gpucheck::report
