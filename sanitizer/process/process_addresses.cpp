#include "process/process_addresses.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "engine/base/hook_scope.hpp"
#include "intercept/libc/heap.hpp"
#include "intercept/the_engine.hpp"

namespace gpucheck {
namespace {

Extent stack_of_this_thread() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return {address_of(lowest), bytes};
}

// A loss is often downloaded into one. On a fiber's stack the answer is always no.
bool is_local_variable(Address address) {
  static thread_local const Extent stack = stack_of_this_thread();
  const Address here = address_of(__builtin_frame_address(0));
  return stack.address <= here && here < address && address < stack.address + stack.row_bytes;
}

}  // namespace

std::optional<Allocation> ProcessAddresses::driver_memory(Address address) {
  const auto lookup = driver_lookup.load();
  return lookup != nullptr && !is_local_variable(address) ? lookup(address) : std::nullopt;
}

bool ProcessAddresses::is_host_memory(Address address) {
  FILE* maps = std::fopen("/proc/self/maps", "re");
  if (maps == nullptr) return false;
  bool found = false;
  char* line = nullptr;
  for (size_t capacity = 0; !found && getline(&line, &capacity, maps) > 0;) {
    char* rest = nullptr;
    const Address begin = std::strtoull(line, &rest, 16);
    const Address end = std::strtoull(rest + 1, &rest, 16);
    const std::string_view details(rest + 1);
    // The driver's own mappings, which kernels use for printf, are of devices.
    const bool is_device_file =
        details.find(" /dev/nvidia") != std::string_view::npos || details.find(" /dev/zero") != std::string_view::npos;
    found = begin <= address && address < end && details.starts_with('r') && !is_device_file;
  }
  std::free(line);
  std::fclose(maps);
  return found;
}

std::optional<uint64_t> ProcessAddresses::heap_block_bytes(Address start) { return heap::bytes_of_block_at(start); }

std::optional<Allocation> ProcessAddresses::heap_block_around(Address address) {
  const std::optional<heap::Block> block = heap::block_around(address);
  if (!block) return std::nullopt;
  Allocation allocation{
      .address = block->address, .bytes = block->bytes, .allocator = Allocator::host_heap, .space = Space::pageable};
  allocation.allocated_at = block->array_made_at;
  if (block->depth != 0) {
    allocation.allocated_at = the_engine().stacks.intern(std::span(block->return_addresses).first(block->depth));
  }
  return allocation;
}

void ProcessAddresses::watch_heap_block(Address address) {
  heap::watch(address, [](const Extent& block) {
    const HookScope scope;
    the_engine().tell(HeapBlockFreed{block, the_engine().stacks.capture()});
  });
}

bool ProcessAddresses::close_pages(const Extent& pages, bool closed) {
  return mprotect(pointer_to(pages.address), pages.bytes(), closed ? PROT_NONE : PROT_READ | PROT_WRITE) == 0;
}

}  // namespace gpucheck
