// The little that the engine reads from device code, which is ELF. The command reads the line tables.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace gpucheck::cubin {

bool has_line_table(std::span<const char> image);
std::vector<std::string> function_names(std::span<const char> image);

}  // namespace gpucheck::cubin
