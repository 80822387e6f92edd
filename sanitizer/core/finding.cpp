#include "core/finding.hpp"

#include <fmt/core.h>

#include "core/backend.hpp"

namespace gpucheck {

Finding& Finding::about(const Allocation& allocation) {
  const bool on_device = allocation.backend != nullptr && allocation.space == Space::device;
  buffer = {allocation.name, allocation.address, allocation.bytes, allocation.space,
            on_device ? allocation.backend->name() : ""};
  allocated_at = allocation.allocated_at;
  last_written_at = allocation.written_at;
  freed_at = allocation.freed_at;
  return *this;
}

Finding& Finding::about(const Allocation& allocation, Address first, Address end) {
  about(allocation);
  const auto offset = [&](Address address) {
    return address == UINT64_MAX ? INT64_MAX : static_cast<int64_t>(address - allocation.address);
  };
  buffer->at_fault = {offset(first), offset(end)};
  return *this;
}

std::string count_of(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace gpucheck
