// The masks of shuffles and votes, which the patches see where the warp may have parted.
#include "arrays.cuh"

__global__ void broadcast(float* data, int lanes, unsigned mask) {
  float value = data[threadIdx.x];
  if (threadIdx.x < lanes) value = __shfl_sync(mask, value, 0);  // <- here
  data[threadIdx.x] = value;
}

// expect: bad-barrier
// says: Lane 8
SCENARIO(shuffle_leaves_a_lane_out) {
  const Array data = ones();
  broadcast<<<1, 32>>>(data, 9, fixed ? 0x1FF : 0xFF);
  require_all(data, 1);
}

__global__ void agree(float* data, int lanes, unsigned mask) {
  float value = data[threadIdx.x];
  if (threadIdx.x < lanes) value = __all_sync(mask, value > 0);  // <- here
  data[threadIdx.x] = value;
}

// expect: bad-barrier
// says: Lane 16
SCENARIO(vote_leaves_a_lane_out) {
  const Array data = ones();
  agree<<<1, 32>>>(data, 17, fixed ? 0x1FFFF : 0xFFFF);
  require_all(data, 1);
}
