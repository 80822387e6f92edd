// Reads back what to_json wrote, with a finding for each launch site. Both functions throw InputError, which names the
// file and the line.
#pragma once

#include <string>
#include <string_view>

#include "base/report.hpp"

namespace gpucheck::report {

inline constexpr size_t kMaxReportDepth = 32;

Report parse_report(std::string_view bytes, std::string_view file);
Report load_report(const std::string& path);

}  // namespace gpucheck::report
