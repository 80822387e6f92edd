#include "backend/cuda/heap_watch.hpp"

#include "backend/cuda/context_scope.hpp"

namespace gpucheck::cuda {

bool HeapWatch::create() {
  const ContextScope scope(context_);
  if (table_ == 0) {
    size_t heap_bytes = 0;
    if (driver().cuCtxGetLimit(&heap_bytes, CU_LIMIT_MALLOC_HEAP_SIZE) != CUDA_SUCCESS) return false;
    pages_ = HeapTable::pages_for(heap_bytes);
    const uint64_t bytes = round_up(HeapTable::bytes_for(pages_), kDevicePageBytes);
    if (driver().cuMemAlloc(&table_, bytes) != CUDA_SUCCESS) return false;
    engine_.tell(TakenByEngine{{table_, bytes}});
  }
  flag_ = MappedMemory::create(4096).value_or(MappedMemory{});
  return flag_.host != nullptr;
}

bool HeapWatch::begin(CUstream stream, const std::function<bool()>& wait_until_idle) {
  if (ledger.is_current()) return true;
  // The first wait is for launches that were missed, and the second lets any stream use the table.
  if (!wait_until_idle() || (flag_.host == nullptr && !create()) ||
      driver().cuMemsetD8Async(table_, 0, HeapTable::bytes_for(pages_), stream) != CUDA_SUCCESS || !wait_until_idle()) {
    return false;
  }
  ledger.begin(*reinterpret_cast<uint32_t*>(flag_.host));
  return true;
}

void HeapWatch::miss() {
  if (!ledger.miss()) return;
  engine_.reporter.note(
      "Some calls of malloc and free in kernels may have been missed, so the device's heap was checked only in part, "
      "and not for leaks. With Sanitizer API 13.5, --trace=all misses only graphs and kernels that launch others.",
      false);
}

}  // namespace gpucheck::cuda
