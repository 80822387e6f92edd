#include "engine/checks/host_access.hpp"

#include <fmt/core.h>

namespace gpucheck {

std::optional<Finding> check_host_access(std::string_view action, Address address, const Allocation& buffer,
                                         const Stack* stack) {
  if (buffer.space == Space::device) {
    return Finding("host-access"_check, stack, fmt::format("{} device memory", action),
                   "copy the data to the host first, or do this work on the device.")
        .about(buffer, address, address + 1);
  }
  if (buffer.is_live()) return std::nullopt;
  return Finding("use-after-free"_check, stack, fmt::format("{} memory that was freed", action),
                 "free the buffer after its last use.")
      .about(buffer, address, address + 1);
}

}  // namespace gpucheck
