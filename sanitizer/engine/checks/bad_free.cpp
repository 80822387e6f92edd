#include "engine/checks/bad_free.hpp"

#include <fmt/core.h>

namespace gpucheck {
namespace {

std::string_view deallocator_name(Allocator allocator) {
  switch (allocator) {
    case Allocator::plain:
    case Allocator::managed: return "cudaFree";
    case Allocator::stream_ordered: return "cudaFreeAsync";
    case Allocator::pinned: return "cudaFreeHost";
    case Allocator::registered: return "cudaHostUnregister";
    case Allocator::mapped: return "cuMemUnmap";
    case Allocator::host_heap: return "free or delete";
    case Allocator::emulated: return "its device's allocator";
    case Allocator::pool_block: return "its pool";
    case Allocator::symbol: break;
  }
  return "";
}

bool is_cuda_device_heap(Allocator allocator) {
  return allocator == Allocator::plain || allocator == Allocator::stream_ordered || allocator == Allocator::managed;
}

}  // namespace

bool frees(Allocator deallocator, Allocator allocator) {
  return deallocator == allocator || (is_cuda_device_heap(deallocator) && is_cuda_device_heap(allocator));
}

Finding bad_free(Address address, const Allocation* buffer, Allocator deallocator, const Stack* stack) {
  const std::string_view used = deallocator_name(deallocator);
  if (buffer == nullptr) {
    return {"bad-free"_check, stack, fmt::format("{} was given {:#x}, which is not a live allocation", used, address),
            "free only what the matching allocator returned, and start pointers as null."};
  }
  if (buffer->freed_by_reset) {
    return Finding("bad-free"_check, stack, "a buffer was freed after a reset of its device had already freed it",
                   "free it before cudaDeviceReset. Members and locals are destroyed after the body that resets.")
        .about(*buffer);
  }
  if (!buffer->is_live()) {
    return Finding("bad-free"_check, stack, "a buffer was freed twice",
                   "give the buffer one owner: make its class move-only, or set the pointer to null when it is freed.")
        .about(*buffer);
  }
  if (address != buffer->address && frees(deallocator, buffer->allocator)) {
    return Finding("bad-free"_check, stack,
                   fmt::format("{} was given a pointer {} into a buffer", used,
                               count_of(address - buffer->address, "byte")),
                   "free the pointer that the allocator returned.")
        .about(*buffer);
  }
  const std::string_view right = deallocator_name(buffer->allocator);
  return Finding("bad-free"_check, stack, fmt::format("{} was given memory that it cannot free", used),
                 right.empty() ? "do not free it; it lives as long as its module or its owner."
                               : fmt::format("free it with {}.", right))
      .about(*buffer);
}

}  // namespace gpucheck
