#include "backend/cuda/inside_buffer.hpp"

#include <cstddef>
#include <cstring>

#include "backend/cuda/context_scope.hpp"

namespace gpucheck::cuda {

bool InsideBuffer::create(Engine& engine, CUcontext context) {
  const ContextScope scope(context);
  if (device_ == 0) {
    if (driver().cuMemAlloc(&device_, kInsideTableBytes) != CUDA_SUCCESS) return false;
    engine.tell(TakenByEngine{{device_, kInsideTableBytes}});
  }
  mapped_ = MappedMemory::create(round_up(kMaxInsideWatches * sizeof(HostSide), 4096)).value_or(MappedMemory{});
  return mapped_.host != nullptr;
}

std::vector<const InsideAnswer*> InsideBuffer::prepare(Engine& engine, CUcontext context, CUstream stream,
                                                       std::span<const InsideWatch> watches, TraceData& data) {
  static_assert(offsetof(Head, answer) == offsetof(InsideData, answer));
  if (watches.empty() || (mapped_.host == nullptr && !create(engine, context))) return {};
  std::vector<const InsideAnswer*> answers;
  CUdeviceptr tables = device_;
  for (const auto& [shape, layout] : watches) {
    const size_t index = answers.size();
    HostSide& host = reinterpret_cast<HostSide*>(mapped_.host)[index];
    std::memset(&host.answer, 0, sizeof host.answer);
    host.head = {layout, &pointer_to<HostSide>(mapped_.device)[index].answer};
    if (driver().cuMemsetD8Async(tables, 0, table_bytes(layout), stream) != CUDA_SUCCESS ||
        driver().cuMemcpyHtoDAsync(tables, &host.head, sizeof host.head, stream) != CUDA_SUCCESS) {
      return {};
    }
    data.insides[index].tables = pointer_to<InsideData>(tables);
    tables += table_bytes(layout);
    answers.push_back(&host.answer);
  }
  return answers;
}

}  // namespace gpucheck::cuda
