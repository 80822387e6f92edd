#pragma once

#include <optional>
#include <string_view>

#include "engine/findings/finding.hpp"

namespace gpucheck {

// Explains why the CPU could not touch `address`. `action` reads like "the CPU read" or "fwrite was given".
std::optional<Finding> check_host_access(std::string_view action, Address address, const Allocation& buffer,
                                         const Stack* stack);

}  // namespace gpucheck
