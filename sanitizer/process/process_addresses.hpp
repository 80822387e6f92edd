#pragma once

#include <atomic>

#include "engine/probes/backend.hpp"

namespace gpucheck {

class Engine;

class ProcessAddresses : public AddressSpace {
 public:
  using DriverLookup = std::optional<Allocation> (*)(Address);

  explicit ProcessAddresses(Engine& engine) : engine_(engine) {}

  void set_driver(DriverLookup lookup) { driver_ = lookup; }

  std::optional<Allocation> driver_memory(Address address) override;
  bool is_host_memory(Address address) override;
  std::optional<uint64_t> heap_block_bytes(Address start) override;
  std::optional<Allocation> heap_block_around(Address address) override;
  void watch_heap_block(Address address) override;
  bool close_pages(const Extent& pages, bool closed) override;

 private:
  Engine& engine_;
  std::atomic<DriverLookup> driver_{nullptr};
};

}  // namespace gpucheck
