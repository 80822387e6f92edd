// How the cost of a call changes with the size of the program. Run it with and without gpucheck.
//
//   scaling allocations  an allocation, a launch and a free, among 10 thousand and then 1 million live buffers
//   scaling threads      launches from 1 thread and from 8
//   scaling memory       the process's resident memory after 1 million and 10 million launches
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr size_t kBytes = 256;
// Enough to use up the starting credit.
constexpr int kWarmUp = 50000;

__global__ void mark(float* out) { out[threadIdx.x] = 1; }

template <class Work>
double microseconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  cudaDeviceSynchronize();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

void use_temporaries(int count) {
  for (int i = 0; i < count; ++i) {
    float* temporary = nullptr;
    cudaMallocAsync(&temporary, kBytes, nullptr);
    mark<<<1, 32>>>(temporary);
    cudaFreeAsync(temporary, nullptr);
  }
}

void launch_on_own_stream(int count) {
  cudaStream_t stream = nullptr;
  float* out = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMallocAsync(&out, kBytes, stream);
  for (int i = 0; i < count; ++i) mark<<<1, 32, 0, stream>>>(out);
  cudaFreeAsync(out, stream);
  cudaStreamDestroy(stream);
}

void allocations() {
  constexpr int kRounds = 100000;
  std::vector<void*> live;
  for (const size_t count : {10000, 1000000}) {
    while (live.size() < count) cudaMallocAsync(&live.emplace_back(), kBytes, nullptr);
    for (const int rounds : {kWarmUp, kRounds}) {
      const double taken = microseconds_for([&] { use_temporaries(rounds); });
      if (rounds == kRounds) std::printf("%zu live buffers: %.2f us a round\n", count, taken / rounds);
    }
  }
  for (void* buffer : live) cudaFreeAsync(buffer, nullptr);
}

void threads() {
  constexpr int kLaunches = 400000;
  launch_on_own_stream(kWarmUp);
  for (const int count : {1, 8}) {
    const double taken = microseconds_for([&] {
      std::vector<std::jthread> workers;
      for (int i = 0; i < count; ++i) workers.emplace_back(launch_on_own_stream, kLaunches / count);
    });
    std::printf("%d threads: %.2f us a launch\n", count, taken / kLaunches);
  }
}

void memory() {
  for (int millions = 1; millions <= 10; ++millions) {
    for (int part = 0; part < 100; ++part) {
      use_temporaries(1000);
      launch_on_own_stream(9000);
    }
    size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    if (millions == 1 || millions == 10) std::printf("%d million launches: %zu MB\n", millions, pages * 4096 / 1000000);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc == 2 ? argv[1] : "";
  void (*const run)() = mode == "allocations" ? allocations
                        : mode == "threads"   ? threads
                        : mode == "memory"    ? memory
                                              : nullptr;
  if (run == nullptr) {
    std::fputs("usage: scaling allocations|threads|memory\n", stderr);
    return 2;
  }
  run();
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
