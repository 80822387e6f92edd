#pragma once

#include "engine/model/model.hpp"

namespace gpucheck {

class ProcessAddresses : public AddressSpace {
 public:
  std::optional<Allocation> driver_memory(Address address) override;
  bool is_host_memory(Address address) override;
  std::optional<uint64_t> heap_block_bytes(Address start) override;
  std::optional<Allocation> heap_block_around(Address address) override;
  void watch_heap_block(Address address) override;
  bool close_pages(const Extent& pages, bool closed) override;
};

}  // namespace gpucheck
