// Kernels whose names say what they do with their stack, and whether they use the heap.
#include <cstdio>
#include <cstdlib>

extern "C" __global__ void plain(float* data) { data[threadIdx.x] *= 2; }

extern "C" __global__ void __launch_bounds__(1024, 1) spills(float* data, int turns) {
  float values[100];
#pragma unroll
  for (int i = 0; i < 100; ++i) values[i] = data[i * blockDim.x + threadIdx.x];
  for (int turn = 0; turn < turns; ++turn) {
#pragma unroll
    for (int i = 0; i < 100; ++i) values[i] = values[i] * values[(i + 37) % 100] + 1;
  }
#pragma unroll
  for (int i = 0; i < 100; ++i) data[i * blockDim.x + threadIdx.x] = values[i];
}

extern "C" __global__ void indexes_uniformly(float* data, int from, int to) {
  volatile float values[64];
  values[to] = 1;
  data[0] = values[from];
}

extern "C" __global__ void indexes_by_thread(float* data) {
  volatile float values[64];
  values[threadIdx.x] = 1;
  data[0] = values[threadIdx.y];
}

extern "C" __global__ void grows(float* data, int count) {
  volatile float fixed[64];
  volatile float* values = static_cast<float*>(alloca(count));
  values[threadIdx.x] = 1;
  fixed[threadIdx.x] = 2;
  data[0] = values[threadIdx.y] + fixed[threadIdx.y];
}

__device__ __noinline__ float descend(int depth, int index) {
  volatile float path[20];
  path[index] = 1;
  return depth == 0 ? 0 : 2 * descend(depth - 1, index) + path[index];
}

extern "C" __global__ void recurses(float* data, int depth) {
  volatile float values[64];
  values[threadIdx.x] = descend(depth, threadIdx.x);
  data[0] = values[threadIdx.y];
}

extern "C" __global__ void allocates(float** data) { *data = new float[threadIdx.x]; }

__device__ __noinline__ float* make(int count) { return new float[count]; }
__device__ float* (*volatile maker)(int) = make;

extern "C" __global__ void allocates_in_callee(float** data) { *data = make(3); }
extern "C" __global__ void allocates_by_pointer(float** data) { *data = maker(3); }
extern "C" __global__ void stores_anywhere() { *maker(1) = 1; }
extern "C" __global__ void allocates_aligned(void** data) { *data = __nv_aligned_device_malloc(8, 256); }
extern "C" __global__ void frees(void* data) { free(data); }
extern "C" __global__ void prints() { printf("hello"); }
