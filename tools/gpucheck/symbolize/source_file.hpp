// Quotes from the user's source files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/report.hpp"

namespace gpucheck::report {

// Up to `count` lines from line `first` on, without their line ends, and cut if they are very long.
std::vector<std::string> source_lines(const std::string& path, uint32_t first, uint32_t count);

// A line as Frame::source keeps it: without its indentation, and with spaces for tabs.
std::string as_quoted(std::string_view line);

// Makes the frame's file absolute, if it is relative and can be found.
void locate_source(Frame& frame);

// The top of the Git work tree around the working folder, or else that folder.
std::string repository_root();

}  // namespace gpucheck::report
