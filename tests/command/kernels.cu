// Compiled to cubins whose line tables the tests read. The tests find lines by the words after "<-".
#include <cuda_fp16.h>

__device__ __forceinline__ float load_pair(const float* values) {
  return values[0] + values[64];  // <- pair
}

__device__ __noinline__ float apart(const float* values) {
  return values[3] * values[9];  // <- apart
}

__global__ void add(float* sum, const float* values) {
  const float pair = load_pair(values + threadIdx.x);  // <- load
  atomicAdd(sum, pair);                                // <- atomic
}

__global__ void halves(__half* out, const __half* in, float* other) {
  out[threadIdx.x] += in[threadIdx.x];  // <- half
  other[threadIdx.x] = apart(other);
}
