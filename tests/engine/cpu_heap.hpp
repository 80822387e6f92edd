// A device's heap for stand-in kernels. Its addresses are never followed.
#pragma once

#include <vector>

#include "engine/probes/heap_ledger.hpp"

namespace engine_tests {

struct CpuHeap {
  static constexpr gpucheck::Address kBegin = 0x205400000;

  gpucheck::HeapView watch() {
    if (!ledger.is_current()) {
      memory.assign(gpucheck::HeapTable::bytes_for(pages) / sizeof(uint64_t), 0);
      ledger.begin(is_stale);
    }
    return {reinterpret_cast<gpucheck::HeapTable*>(memory.data()), &is_stale, pages, ledger.knows_all_blocks()};
  }

  gpucheck::HeapLedger ledger;
  uint32_t pages = 4;
  uint32_t is_stale = 0;
  std::vector<uint64_t> memory;
};

}  // namespace engine_tests
