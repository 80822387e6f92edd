#include "process/static_data.hpp"

#include <link.h>

#include <algorithm>

namespace gpucheck {
namespace {

constexpr uint64_t kMaxSegmentBytes = 64 << 20;  // a larger one is an array, and would delay the exit

__attribute__((no_sanitize("address"))) int collect(dl_phdr_info* module, size_t /*size*/, void* out) {
  if (origin_of_library(module->dlpi_name) != Origin::program) return 0;
  for (const auto& header : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (header.p_type != PT_LOAD || (header.p_flags & PF_W) == 0) continue;
    const Address begin = module->dlpi_addr + header.p_vaddr;
    const Address end = begin + std::min<uint64_t>(header.p_memsz, kMaxSegmentBytes);
    for (Address at = round_up(begin, sizeof(Address)); at + sizeof(Address) <= end; at += sizeof(Address)) {
      const Address word = *pointer_to<const Address>(at);
      if (word >> 32 != 0 && word % 256 == 0) static_cast<std::unordered_set<Address>*>(out)->insert(word);
    }
  }
  return 0;
}

}  // namespace

bool StaticData::operator()(const Allocation& allocation) {
  if (!pointers_) dl_iterate_phdr(collect, &pointers_.emplace());
  return pointers_->contains(allocation.address);
}

}  // namespace gpucheck
