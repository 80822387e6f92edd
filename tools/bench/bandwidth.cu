// Times the engine's fill and scan beside cudaMemset. Run it under `gpucheck --trace=all`, which rations neither.
#include <gpucheck/gpucheck.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

namespace {

constexpr size_t kBytes = size_t{4} << 30;

template <class Work>
double terabytes_per_second(Work work) {
  std::array<double, 9> seconds{};
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    work();
    cudaDeviceSynchronize();
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(seconds.begin(), seconds.end());
  return kBytes / seconds[seconds.size() / 2] / 1e12;
}

}  // namespace

int main() {
  void* pool = nullptr;
  if (gpucheck_engine() == nullptr || cudaMalloc(&pool, kBytes) != cudaSuccess) {
    std::fputs("bandwidth: this needs gpucheck, and a GPU with 4 GiB free\n", stderr);
    return 2;
  }
  const double fill = terabytes_per_second([&] { gpucheck_block_allocated(pool, kBytes, nullptr); });
  const size_t filled = gpucheck_unwritten_bytes(pool, kBytes, nullptr);
  const double memset = terabytes_per_second([&] { cudaMemsetAsync(pool, 0x3C, kBytes); });
  size_t left = 0;
  const double scan = terabytes_per_second([&] { left += gpucheck_unwritten_bytes(pool, kBytes, nullptr); });
  cudaFree(pool);
  std::printf("cudaMemset %.2f TB/s\nfill       %.2f TB/s  %.2fx\nscan       %.2f TB/s  %.2fx\n", memset, fill,
              fill / memset, scan, scan / memset);
  return filled == kBytes && left == 0 ? 0 : 1;
}
