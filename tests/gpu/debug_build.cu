// A debug build calls where others inline, and reaches local and shared memory by generic addresses.
// link: -G
#include "arrays.cuh"

// An earlier kernel of the module has been patched, and then has run untraced.
void warm_up(float* data) {
  for (int step = 0; step < 200; ++step) fill<<<kBlocks, kThreads>>>(data, 1, kCount);
}

__device__ float twice(float value) {
  const float parts[2] = {value, value};
  return parts[0] + parts[1];
}

__global__ void pick(float* data, int index) {
  float values[8] = {1, 1, 1, 1, 1, 1, 1, 1};
  data[threadIdx.x] = twice(values[index]);  // <- here
}

// expect: out-of-bounds
// says: before the start of its thread's local memory
SCENARIO(index_is_negative) {
  const Array data;
  warm_up(data);
  pick<<<1, kThreads>>>(data, fixed ? 0 : -1);
  require_all(data, 2, kThreads);
}

struct Shape {
  __device__ virtual ~Shape() {}
  float area = 2;
};

__global__ void measure(float* data, bool deletes_last) {
  const Shape* shape = new Shape;
  if (!deletes_last) delete shape;
  data[threadIdx.x] = shape->area;  // <- here
  if (deletes_last) delete shape;
}

// expect: use-after-free
// needs: Sanitizer API 13.5
SCENARIO(object_is_used_after_delete) {
  const Array data;
  warm_up(data);
  measure<<<1, kThreads>>>(data, fixed);
  require_all(data, 2, kThreads);
}

__global__ void keep_samples(float* data, int count) {
  float* samples = new float[4];
  samples[count - 1] = 2;  // <- here
  data[threadIdx.x] = 2;
  delete[] samples;
}

// The launches that were missed make calls too, but none that leads to the heap.
// expect: out-of-bounds
// needs: Sanitizer API 13.5
SCENARIO(block_is_too_short) {
  const Array data;
  warm_up(data);
  keep_samples<<<1, kThreads>>>(data, fixed ? 4 : 5);
  require_all(data, 2, kThreads);
}

__global__ void mirror(float* data, bool waits) {
  __shared__ float tile[kThreads];
  tile[threadIdx.x] = 2;
  if (waits) __syncthreads();
  data[threadIdx.x] = tile[kThreads - 1 - threadIdx.x];  // <- here
}

// expect: shared-race
SCENARIO(second_kernel_lacks_a_barrier) {
  const Array data;
  fill<<<kBlocks, kThreads>>>(data, 1, kCount);
  mirror<<<1, kThreads>>>(data, fixed);
  require_all(data, 2, kThreads);
}

__global__ void sum_warp(float* data) {
  float sum = data[threadIdx.x];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
  data[threadIdx.x] = sum + __popc(__ballot_sync(~0U, sum > 0)) + __popc(__match_any_sync(~0U, sum));
}

// expect: clean
SCENARIO(warp_shuffles_and_votes) {
  const Array data = ones();
  sum_warp<<<1, kThreads>>>(data);
  require_all(data, 3 * 32, kThreads);
}
