// Drives the caching allocator of a real PyTorch. torch_pool_test.py builds it for each. Usage: torch_pool faulty|fixed
#include <c10/cuda/CUDACachingAllocator.h>
#include <cuda.h>
#include <gpucheck/gpucheck.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "stand_in.hpp"

namespace {

namespace pool = c10::cuda::CUDACachingAllocator;

constexpr size_t kBytes = 1000;  // less than the allocator rounds it to
bool faulty = false;

CUdeviceptr at(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
void write(void* to, size_t bytes = kBytes) { cuMemcpy(at(to), at(std::vector<char>(bytes, 1).data()), bytes); }

bool holds_ones(void* from) {
  std::vector<char> host(kBytes);
  cuMemcpy(at(host.data()), at(from), kBytes);
  return host == std::vector<char>(kBytes, 1);
}

void recycle() {
  void* first = pool::raw_alloc(kBytes);
  write(first, faulty ? kBytes + 4 : kBytes);
  pool::raw_delete(first);
  void* second = pool::raw_alloc(kBytes);
  if (!faulty) write(second);
  if (second != first || holds_ones(second) == faulty) std::abort();
  pool::raw_delete(second);
  if (faulty) write(second);
}

// As torch.compile's graphs do, which is correct: a replay uses a freed block, and a checkpoint allocates a full one.
void replay() {
  const c10::cuda::MempoolId_t id{1, 0};
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  pool::beginAllocateToPool(0, id, [](cudaStream_t) { return true; });
  pool::raw_delete(pool::raw_alloc_with_stream(kBytes, stream));  // the warm-up
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  void* output = pool::raw_alloc_with_stream(kBytes, stream);
  cuStreamEndCapture(stream, &graph);
  pool::endAllocateToPool(0, id);

  const auto checkpoint = pool::getCheckpointState(0, id);
  pool::raw_delete(output);
  write(output);
  const auto restored = pool::setCheckpointPoolState(0, checkpoint);
  if (restored.dataptrs_allocd.size() != 1 || !holds_ones(output)) std::abort();
}

size_t floats_to_write = 0;
StandInKernel layer{"layer", [](float* data) { return std::fill_n(data, floats_to_write, 1), CUDA_SUCCESS; }};

// Tensors of ever new sizes, until the engine has slept twice. From then on, the faulty twin leaves some unwritten.
void train() {
  const uint64_t warnings = gpucheck_counter("warnings");
  std::vector<float> host(4096);
  uint64_t slept = 0;
  for (size_t step = 0, sleeps = 0; faulty ? gpucheck_counter("warnings") == warnings : sleeps < 4; ++step) {
    std::array<void*, 12> tensors{};
    size_t floats = 0;
    for (size_t i = 0; i < tensors.size(); ++i) {
      floats = 64 + (step * 37 + i * 411) % 4000;
      floats_to_write = faulty && sleeps >= 2 ? floats - 32 : floats;
      void* argument = &(tensors[i] = pool::raw_alloc(4 * floats));
      cuLaunchKernel(reinterpret_cast<CUfunction>(&layer), 1, 1, 1, 1, 1, 1, 0, nullptr, &argument, nullptr);
    }
    cuMemcpy(at(host.data()), at(tensors.back()), 4 * floats);
    if (host[0] != 1 || (!faulty && host[floats - 1] != 1)) std::abort();
    for (void* tensor : tensors) pool::raw_delete(tensor);
    const uint64_t asleep = gpucheck_counter("asleep_microseconds");
    if (std::exchange(slept, asleep) != asleep) ++sleeps;
  }
}

}  // namespace

int main(int /*count*/, char** arguments) {
  faulty = std::string_view(arguments[1]) == "faulty";
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  pool::init(1);
  replay();
  recycle();
  train();
  pool::emptyCache();
}
