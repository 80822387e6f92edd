// Plants a fault at a random step of a long run, well past the starting credit, and says how soon it is found.
// Run it under gpucheck: detection new-path|skipped-write|stray-read [SEED]
#include <gpucheck/gpucheck.h>

#include <chrono>
#include <cstdio>
#include <random>
#include <string>

namespace {

constexpr int kCount = 1024;
constexpr double kGiveUpSeconds = 30;

__global__ void score(float* scores, int skipped) {
  if (threadIdx.x != skipped) scores[threadIdx.x] = 1;
}

__global__ void accumulate(float* totals, const float* scores, int last) {
  totals[threadIdx.x] += scores[threadIdx.x == 0 ? last : threadIdx.x];
}

void evaluate(float* totals) {
  float* unwritten = nullptr;
  cudaMallocAsync(&unwritten, kCount * sizeof(float), nullptr);
  accumulate<<<1, kCount>>>(totals, unwritten, kCount - 1);
  cudaFreeAsync(unwritten, nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string fault = argc > 1 ? argv[1] : "";
  if (gpucheck_engine() == nullptr || (fault != "new-path" && fault != "skipped-write" && fault != "stray-read")) {
    std::fputs("usage: gpucheck detection new-path|skipped-write|stray-read [SEED]\n", stderr);
    return 2;
  }
  std::mt19937 random(argc > 2 ? std::stoul(argv[2]) : std::random_device()());
  const long planted = std::uniform_int_distribution(60000, 120000)(random);
  float* totals = nullptr;
  cudaMalloc(&totals, kCount * sizeof(float));
  cudaMemset(totals, 0, kCount * sizeof(float));

  std::chrono::steady_clock::time_point start;
  for (long step = 0;; ++step) {
    const bool is_faulty = step >= planted;
    if (step == planted) start = std::chrono::steady_clock::now();
    float* scores = nullptr;
    cudaMallocAsync(&scores, kCount * sizeof(float), nullptr);
    score<<<1, kCount>>>(scores, is_faulty && fault == "skipped-write" ? 77 : -1);
    accumulate<<<1, kCount>>>(totals, scores, is_faulty && fault == "stray-read" ? kCount : kCount - 1);
    cudaFreeAsync(scores, nullptr);
    if (is_faulty && fault == "new-path") evaluate(totals);

    const bool is_found = gpucheck_counter("errors") != 0;
    if (is_found && !is_faulty) return std::puts("false alarm"), 3;
    if (!is_faulty) continue;
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (!is_found && seconds < kGiveUpSeconds) continue;
    std::printf("%s at step %ld: %s after %ld more steps and %.3f s\n", fault.c_str(), planted,
                is_found ? "found" : "not found", step - planted, seconds);
    cudaFree(totals);
    return is_found ? 0 : 3;
  }
}
