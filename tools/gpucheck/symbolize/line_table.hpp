#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/elf_image.hpp"

namespace gpucheck::report {

inline constexpr size_t kMaxInlineDepth = 256;

struct SourcePosition {
  std::string file;
  uint32_t line = 0;
  std::string inlined_function;  // a symbol; empty for the function that holds the code
};

// Looks an address up in a cubin's .debug_line, with NVIDIA's extension for inlined calls. Returns the positions
// innermost first, or none. Throws MalformedData.
std::vector<SourcePosition> source_positions(std::string_view cubin, SectionAddress address);

}  // namespace gpucheck::report
