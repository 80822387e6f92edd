// Pointers of which the compiler cannot tell whether they lead to global, shared or local memory.
#include "blocks.cuh"

__device__ __noinline__ float* pick(int space, float* global, float* shared, float* local) {
  return space > 2 ? pick(space - 3, global, shared, local) : space == 0 ? global : space == 1 ? shared : local;
}

__global__ void count_in(float* data, int space, int count) {
  __shared__ float tile[kWidth * 10];
  float own[10];
  float* cells = pick(space, data + kWidth + threadIdx.x * count, tile + threadIdx.x * count, own);
  for (int i = 0; i < count; ++i) cells[i] = i;
  __syncthreads();
  data[threadIdx.x] = cells[count - 1];
}

// expect: clean
SCENARIO(one_store_reaches_every_space) {
  const Array data(11 * kWidth);
  for (int space = 0; space < 6; ++space) {
    count_in<<<1, kWidth>>>(data, space, 10);
    require_all(data, 9, kWidth);
  }
}

__global__ void fill_picked(float* data, int space, int count) {
  float* cells = pick(space, data, nullptr, nullptr);
  for (int i = threadIdx.x; i < count; i += kWidth) cells[i] = 1;  // <- here
}

// expect: out-of-bounds
SCENARIO(picked_buffer_is_overrun) {
  const Array data;
  fill_picked<<<1, kWidth>>>(data, 0, fixed ? kCount : kCount + 1);
  require_all(data, 1);
}
