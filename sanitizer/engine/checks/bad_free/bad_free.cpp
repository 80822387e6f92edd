#include <string_view>

#include "engine/checks/checker.hpp"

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

struct WrongFree : Checker {
  struct FreedByReset {};

  void on(const Freed& freed) {
    if (freed.by_reset) freed.buffer.notes.get<FreedByReset>();
  }

  void on(const BadFree& free) { reporter.report(explain(free)); }

  void on(const KernelFault& free) {
    if (free.fault == Fault::heap_free) free.report(reporter, explain(free));
  }

  Finding explain(const KernelFault& free) const {
    const HeapBlock& block = free.hit.heap;
    if (free.buffer) {
      return finding(free.stack, "a kernel freed memory that the host had allocated",
                     "free it on the host. In a kernel, free and delete take only what malloc and new gave in one.")
          .about(*free.buffer);
    }
    if (block.begin == 0) {
      return finding(free.stack,
                     fmt::format("a kernel freed {:#x}, which is no block of the device's heap", free.hit.address),
                     "free only what malloc or new gave in a kernel, and start pointers as null.");
    }
    if (block.begin == free.hit.address) {
      return finding(free.stack, "a kernel freed a block of the device's heap twice",
                     "let one thread free the block, once, and set the pointer to null.");
    }
    return finding(free.stack,
                   fmt::format("a kernel freed a pointer {} into a block of the device's heap",
                               count_of(free.hit.address - block.begin, "byte")),
                   "free the pointer that malloc or new gave, and use delete[] for new[].");
  }

  Finding explain(const BadFree& free) const {
    const auto& [address, deallocator, stack, buffer] = free;
    const std::string_view used = deallocator_name(deallocator);
    if (buffer == nullptr) {
      return {check, stack, fmt::format("{} was given {:#x}, which is not a live allocation", used, address),
              "free only what the matching allocator returned, and start pointers as null."};
    }
    if (buffer->notes.find<FreedByReset>() != nullptr) {
      return finding(stack, "a buffer was freed after a reset of its device had already freed it",
                     "free it before cudaDeviceReset. Members and locals are destroyed after the body that resets.")
          .about(*buffer);
    }
    if (!buffer->is_live()) {
      return finding(
                 stack, "a buffer was freed twice",
                 "give the buffer one owner: make its class move-only, or set the pointer to null when it is freed.")
          .about(*buffer);
    }
    if (address != buffer->address && frees(deallocator, buffer->allocator)) {
      return finding(stack,
                     fmt::format("{} was given a pointer {} into a buffer", used,
                                 count_of(address - buffer->address, "byte")),
                     "free the pointer that the allocator returned.")
          .about(*buffer);
    }
    const std::string_view right = deallocator_name(buffer->allocator);
    return finding(stack, fmt::format("{} was given memory that it cannot free", used),
                   right.empty() ? "do not free it; it lives as long as its module or its owner."
                                 : fmt::format("free it with {}.", right))
        .about(*buffer);
  }
};

}  // namespace

template <>
CheckMaker make_check<"bad-free"_check> = listening<WrongFree>;

}  // namespace gpucheck
