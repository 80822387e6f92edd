#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/report.hpp"

namespace gpucheck::report {

inline constexpr uint64_t kFormatVersion = 1;
inline constexpr std::array<std::string_view, 4> kRunStateNames = {"running", "exited", "killed", "vanished"};

// The stored format, which docs/reports.md describes. Keys may be added to it, but never removed or redefined.
std::string to_json(const Report& report);

}  // namespace gpucheck::report
