// Shared arrays, whose places only a debug build lists.
// link: -G
#include "arrays.cuh"

__global__ void stage_with_halo(float* data, int count) {
  __shared__ float tile[kThreads / 2];
  __shared__ float weights[kThreads];
  weights[threadIdx.x] = 2;
  __syncthreads();
  if (threadIdx.x < count) tile[threadIdx.x] = 1;  // <- here
  __syncthreads();
  data[threadIdx.x] = tile[threadIdx.x / 2] * weights[threadIdx.x];
}

// expect: out-of-bounds
// says: `tile` and `weights`
// needs: Sanitizer API 13.5
SCENARIO(halo_runs_into_the_next_array) {
  const Array data;
  stage_with_halo<<<1, kThreads>>>(data, kThreads / 2 + (fixed ? 0 : 2));
  require_all(data, 2, kThreads);
}
