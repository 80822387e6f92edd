// A thread's local arrays.
#include <cooperative_groups.h>

#include "arrays.cuh"

constexpr int kBins = 64;

__global__ void count_digits(float* out, const float* in, int shift) {
  float bins[kBins];
  for (int i = 0; i < kBins; ++i) bins[i] = in[i];
  bins[static_cast<int>(in[thread_index() % kCount]) + shift] += 1;  // <- here
  out[thread_index()] = bins[threadIdx.x % 8];
}

void count_with(int shift, int blocks = 1) {
  const Array in = ones();
  const Array out(blocks * kThreads);
  count_digits<<<blocks, kThreads>>>(out, in, shift);
  require_all(out, 1, blocks * kThreads);
}

// expect: out-of-bounds
// says: past the end of its thread's local memory.*offset 256 of the kernel's 256 bytes
// needs: Sanitizer API 13.5
SCENARIO(bin_is_one_past_the_last) {
  const int bin = fixed ? kBins - 1 : kBins;
  count_with(bin - 1, 5000);
}

__global__ void look_back(float* out, const float* in, int index) {
  __shared__ float tile[kThreads];
  float history[kThreads];
#pragma unroll 1
  for (int i = 0; i < kThreads; ++i) history[i] = in[i];
  tile[threadIdx.x] = history[index - 1];  // <- here
  __syncthreads();
  out[threadIdx.x] = tile[kThreads - 1 - threadIdx.x];
}

// expect: out-of-bounds
// findings: 1
// says: before the start of its thread's local memory
// needs: Sanitizer API 13.5
SCENARIO(history_is_read_before_its_start) {
  count_with(20);
  const Array in = ones();
  const Array out(kThreads);
  look_back<<<1, kThreads>>>(out, in, fixed ? 1 : 0);
  require_all(out, 1, kThreads);
}

__device__ __noinline__ void push(float* stack, int depth, float value) {
  stack[depth] = value;  // <- here
}

__global__ void traverse(float* out, int depth) {
  float stack[kBins];
  push(stack, 0, 1);
  push(stack, depth, 1);
  out[threadIdx.x] = stack[0];
}

// The access ends the launch.
// expect: out-of-bounds
// findings: 1
// needs: Sanitizer API 13.5
SCENARIO(callee_pushes_far_past_the_stack) {
  const Array out(kThreads);
  traverse<<<1, kThreads>>>(out, fixed ? kBins - 1 : 100000);
  require_all(out, 1, kThreads);
}

__device__ __noinline__ float descend(int depth, int index) {
  volatile float path[20];
  path[index] = 1;
  return depth == 0 ? 0 : 2 * descend(depth - 1, index) + path[index];
}

__global__ void recurse(float* out, int depth, int index) { out[threadIdx.x] = descend(depth, index); }

__global__ void use_alloca(float* out, int count) {
  volatile float* values = static_cast<float*>(alloca(count * sizeof(float)));
  for (int i = 0; i < count; ++i) values[i] = 1;
  out[threadIdx.x] = values[threadIdx.x % count];
}

// A sine of a large angle works in a local array, and so does printf.
__global__ void use_library(float* out, float angle) {
  if (threadIdx.x == 0) printf("%f\n", angle);
  out[threadIdx.x] = sinf(angle) <= 1;
}

__global__ void use_large_frame(float* out, int last) {
  volatile float values[4000];
  values[0] = 0;
  values[last] = 1;
  out[threadIdx.x] = values[last];
}

__global__ void use_whole_frame(float* out, int first, int last) {
  volatile float values[kBins];
  values[first] = 0;
  values[last] = 1;
  cooperative_groups::this_grid().sync();
  out[threadIdx.x] = values[first] + values[last];
}

// expect: clean
SCENARIO(stack_is_used_in_every_way) {
  const Array out(kThreads);
  recurse<<<1, kThreads>>>(out, 3, 19);
  require_all(out, 7, kThreads);
  use_alloca<<<1, kThreads>>>(out, 50);
  require_all(out, 1, kThreads);
  use_library<<<1, kThreads>>>(out, 1e20F);
  require_all(out, 1, kThreads);
  use_large_frame<<<1, kThreads>>>(out, 3999);
  require_all(out, 1, kThreads);
  float* data = out;
  int first = 0, last = kBins - 1;
  void* arguments[] = {&data, &first, &last};
  ok(cudaLaunchCooperativeKernel(use_whole_frame, 2, kThreads, arguments, 0, Stream()));
  require_all(out, 1, kThreads);
  ok(cudaDeviceSetLimit(cudaLimitStackSize, 20000));
  recurse<<<1, kThreads>>>(out, 100, 0);
  count_with(kBins - 2);
}
