// The HTML report's pictures. They hold no text of the user's.
#pragma once

#include <string>
#include <vector>

#include "base/report.hpp"

namespace gpucheck::report {

// The buffer as a bar, with the bytes at fault marked. Empty if there is nothing to mark.
std::string buffer_map(const Finding& finding);

// Memory in use, uploads and downloads over one process's life.
std::string history_charts(const History& history);

}  // namespace gpucheck::report
