// Launches that are too long to trace whole.
#include <cooperative_groups.h>

#include "arrays.cuh"

constexpr int kManyBlocks = 2000, kManyThreads = kManyBlocks * kThreads, kTableWords = 4096, kSteps = 30000;

// Gives kSteps, slowly, if the table holds ones.
__device__ float long_sum(const float* table) {
  float sum = 0;
  for (int step = 0; step < kSteps; ++step) sum += table[(threadIdx.x / 32 + step * 37) % kTableWords];
  return sum;
}

__global__ void accumulate(float* out, const float* table) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  out[block * blockDim.x + threadIdx.x] += long_sum(table);
}

// expect: clean
// builds: per-thread
SCENARIO(each_block_runs_once) {
  const Array table = ones(kTableWords), out = ones(kManyThreads);
  const Stream stream;
  accumulate<<<kManyBlocks, kThreads>>>(out, table);
  accumulate<<<dim3(20, 10, 10), kThreads>>>(out, table);
  ok(cudaDeviceSynchronize());
  accumulate<<<dim3(1, kManyBlocks), kThreads, 0, stream>>>(out, table);
  require_all(out, 1 + 3 * kSteps, kManyThreads);
}

__global__ void add_one_in_place(float* values) { values[thread_index()] += 1; }

// The driver loads each kernel at its first launch, here into a module that has had other patches.
// expect: clean
SCENARIO(each_block_of_a_late_kernel_runs_once) {
  const Array small = ones(), out = ones(kManyThreads);
  for (int step = 0; step < 100; ++step) fill<<<kBlocks, kThreads>>>(small, 1, kCount);
  ok(cudaDeviceSynchronize());
  add_one_in_place<<<kManyBlocks, kThreads>>>(out);
  require_all(out, 2, kManyThreads);
}

__global__ void add_sum(float* out, const float* in, const float* table, int stray_block) {
  const int stray = blockIdx.x == stray_block && threadIdx.x == 0 ? kManyThreads - thread_index() : 0;
  out[thread_index() + stray] = in[thread_index()] + long_sum(table);
}

// expect: out-of-bounds
SCENARIO(last_block_overruns) {
  const Array table = ones(kTableWords), in = ones(kManyThreads - (fixed ? 0 : 1)), out(kManyThreads);
  add_sum<<<kManyBlocks, kThreads>>>(out, in, table, -1);  // <- here
  require_all(out, 1 + kSteps, kManyThreads);
}

// expect: out-of-bounds
SCENARIO(middle_block_writes_past_the_end) {
  const Array table = ones(kTableWords), in = ones(kManyThreads), out(kManyThreads);
  add_sum<<<kManyBlocks, kThreads>>>(out, in, table, fixed ? -1 : 777);  // <- here
  require_all(out, 1 + kSteps, kManyThreads);
}

__global__ void add_short_sum(float* out, const float* in, const float* table) {
  const bool is_long = blockIdx.x == 0 || blockIdx.x == gridDim.x - 1;
  out[thread_index()] = in[thread_index()] + (is_long ? long_sum(table) + long_sum(table + 1) : 2 * kSteps);  // <- here
}

// expect: uninit-read
SCENARIO(middle_block_reads_a_hole) {
  const Array table = ones(kTableWords + 1), in(kManyThreads), out(kManyThreads);
  constexpr int kHole = 777 * kThreads, kRest = kHole + 16;
  fill<<<kManyBlocks, kThreads>>>(in, 1, fixed ? kRest : kHole);
  fill<<<kManyBlocks, kThreads>>>(in + kRest, 1, kManyThreads - kRest);
  add_short_sum<<<kManyBlocks, kThreads>>>(out, in, table);
  require_all(out, 1 + 2 * kSteps, kManyThreads);
}

__global__ void meet_then_sum(float* out, const float* table, unsigned* arrived) {
  if (threadIdx.x == 0) {
    atomicAdd(arrived, 1);
    while (*static_cast<volatile unsigned*>(arrived) < gridDim.x) continue;
  }
  __syncthreads();
  out[thread_index()] = table[threadIdx.x];
}

// expect: clean
// runs: alone
SCENARIO(blocks_wait_for_later_ones) {
  int multiprocessors = 0;
  ok(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  const int blocks = 2 * multiprocessors;
  const Array table = ones(), out(blocks * 32);
  const ArrayOf<unsigned> arrived(std::vector<unsigned>{0});
  meet_then_sum<<<blocks, 32>>>(out, table, arrived);
  require_all(out, 1, blocks * 32);
}

__global__ void count_in_pairs(float* out) {
#if __CUDA_ARCH__ >= 900
  cooperative_groups::this_cluster().sync();
#endif
  out[thread_index()] += 1;
}

// expect: clean
SCENARIO(blocks_of_a_cluster_meet) {
  const Array out = ones(kManyThreads);
  int has_clusters = 0;
  ok(cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0));
  cudaLaunchAttribute pairs{cudaLaunchAttributeClusterDimension};
  pairs.val.clusterDim = {2, 1, 1};
  const cudaLaunchConfig_t config{kManyBlocks, kThreads, 0, nullptr, &pairs, has_clusters != 0 ? 1U : 0U};
  ok(cudaLaunchKernelEx(&config, count_in_pairs, out.get()));
  require_all(out, 2, kManyThreads);
}

// expect: clean
SCENARIO(light_launches_keep_their_patches) {
  constexpr int kLightBlocks = 500, kRounds = 200;
  const Array values = ones(kLightBlocks * 32);
  for (int round = 0; round < kRounds; ++round) add_one<<<kLightBlocks, 32>>>(values, values, kLightBlocks * 32);
  require_all(values, 1 + kRounds, kLightBlocks * 32);
}
