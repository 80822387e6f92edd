// Shared memory and barriers.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>

#include "blocks.cuh"

#pragma nv_diag_suppress static_var_with_dynamic_init

__global__ void reverse(float* data, bool waits) {
  __shared__ float tile[kWidth];
  tile[threadIdx.x] = threadIdx.x;
  if (waits) __syncthreads();
  const float value = tile[kWidth - 1 - threadIdx.x] + 1;  // <- here
  if (blockIdx.x == 0) data[threadIdx.x] = value;
}

// expect: shared-race
// findings: 1
// says: "severity": "error"
SCENARIO(tile_is_read_before_a_barrier) {
  const float first = first_result(reverse, 1000, fixed);
  require(first == kWidth);
}

__global__ void rotate(float* data, int turns, bool waits_twice) {
  __shared__ float tile[kWidth];
  float value = threadIdx.x;
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    tile[threadIdx.x] = value;
    __syncthreads();
    value = tile[(threadIdx.x + 32) % kWidth] + 1;  // <- here
    if (waits_twice) __syncthreads();
  }
  data[threadIdx.x] = value;
}

// expect: shared-race
SCENARIO(loop_refills_a_tile_that_is_still_read) {
  const float first = first_result(rotate, 1, 4, fixed);
  require(first == 4);
}

template <bool kWaits>
__global__ void swap_lanes(float* data) {
  __shared__ volatile float tile[kWidth];
  tile[threadIdx.x] = threadIdx.x;
  if (kWaits) __syncwarp();
  data[threadIdx.x] = tile[threadIdx.x ^ 1] + 1;  // <- here
}

// The fixed one's __syncwarp is compiled to a NOP.
// expect: shared-race
// says: (?=.*"severity": "warning").*"raced_at"
SCENARIO(lanes_swap_without_syncwarp) {
  const float first = first_result(fixed ? swap_lanes<true> : swap_lanes<false>, 1);
  require(first == 2);
}

__global__ void count_lanes(float* data, bool waits) {
  __shared__ float bins[32];
  if (threadIdx.x < 32) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[threadIdx.x % 32], 1.0f);
  if (waits) __syncthreads();
  data[threadIdx.x] = 2 * bins[threadIdx.x % 32];  // <- here
}

// expect: shared-race
SCENARIO(histogram_is_read_while_it_is_counted) {
  const float first = first_result(count_lanes, 1, fixed);
  require(first == 8);
}

__global__ void fetch_tile(float* data, bool waits_first) {
  __shared__ float tile[kWidth];
  __pipeline_memcpy_async(&tile[threadIdx.x], &data[kWidth + threadIdx.x], sizeof(float));
  __pipeline_commit();
  if (waits_first) __pipeline_wait_prior(0);
  __syncthreads();
  __pipeline_wait_prior(0);
  data[threadIdx.x] = tile[kWidth - 1 - threadIdx.x] + 1;  // <- here
}

// expect: shared-race
SCENARIO(copy_is_waited_for_after_the_barrier) {
  const float first = first_result(fetch_tile, 1, fixed);
  require(first == 2);
}

__global__ void hand_over(float* data, bool writes_first) {
  __shared__ float tile[64];
  __shared__ cuda::barrier<cuda::thread_scope_block> filled;
  if (threadIdx.x == 0) init(&filled, kWidth);
  __syncthreads();
  if (threadIdx.x >= 64) {
    if (writes_first) tile[threadIdx.x - 64] = 2;
    (void)filled.arrive();
    if (!writes_first) tile[threadIdx.x - 64] = 3;
  } else {
    filled.arrive_and_wait();
    data[threadIdx.x] = tile[threadIdx.x] + 1;  // <- here
  }
}

// expect: shared-race
SCENARIO(producer_arrives_before_it_writes) {
  const float first = first_result(hand_over, 1, fixed);
  require(first == 3);
}

__global__ void sum_head(float* data, int filled) {
  __shared__ float tile[16];
  if (threadIdx.x < filled) tile[threadIdx.x] = 1;
  __syncthreads();
  float sum = 0;
  for (const float value : tile) sum += value;  // <- here
  data[threadIdx.x] = sum;
}

// expect: uninit-read
// says: shared memory
SCENARIO(last_word_of_a_tile_is_never_written) {
  const float first = first_result(sum_head, 1, fixed ? 16 : 15);
  require(first == 16);
}

__global__ void fill_dynamic(float* data, int shift) {
  __shared__ float first[3];
  extern __shared__ float rest[];
  if (threadIdx.x < 3) first[threadIdx.x] = 1;
  rest[threadIdx.x + shift] = 1;  // <- here
  __syncthreads();
  data[threadIdx.x] = first[threadIdx.x % 3] + rest[shift];
}

// expect: out-of-bounds
// says: shared memory
SCENARIO(dynamic_shared_memory_is_one_word_short) {
  const float first = first_result(fill_dynamic, 1, fixed ? 0 : 1);
  require(first == 2);
}

__global__ void meet_twice(float* data, int early) {
  if (threadIdx.x < early) {
    __syncthreads();
    data[threadIdx.x] = 2;
  }
  __syncthreads();  // <- here
  data[kWidth + threadIdx.x] = 2;
}

// expect: bad-barrier
// findings: 1
SCENARIO(barrier_is_in_a_branch) {
  const float first = first_result(meet_twice, 1, fixed ? kWidth : 64);
  require(first == 2);
}

__global__ void sync_some_lanes(float* data, unsigned mask) {
  if (threadIdx.x <= 16) {
    data[threadIdx.x] = 2;
    __syncwarp(mask);  // <- here
    data[kWidth + threadIdx.x] = 2;
  }
}

// expect: bad-barrier
// says: Lane 16
SCENARIO(mask_lacks_a_lane) {
  const float first = first_result(sync_some_lanes, 1, fixed ? 0x1FFFFU : 0xFFFFU);
  require(first == 2);
}

__global__ void use_named_barriers(float* data) {
  __shared__ float tile[64];
  if (threadIdx.x >= 64) {
    tile[threadIdx.x - 64] = 2;
    asm volatile("bar.arrive 1, 128;" ::: "memory");
    asm volatile("barrier.sync 2;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 128;" ::: "memory");
    data[threadIdx.x] = tile[threadIdx.x] + 1;
    asm volatile("barrier.sync 2;" ::: "memory");
  }
}

__global__ void use_cub(float* data) {
  using Sort = cub::BlockRadixSort<float, kWidth, 2>;
  using Scan = cub::BlockScan<float, kWidth>;
  __shared__ union {
    Sort::TempStorage sort;
    Scan::TempStorage scan;
  } storage;
  float keys[2] = {data[threadIdx.x], data[kWidth + threadIdx.x]};
  Sort(storage.sort).Sort(keys);
  __syncthreads();
  Scan(storage.scan).InclusiveSum(keys, keys);
  data[threadIdx.x] = keys[1];
}

__global__ void use_tensor_cores(float* data) {
  using namespace nvcuda::wmma;
  __shared__ alignas(32) __half tile[16 * 16];
  for (int i = threadIdx.x; i < 16 * 16; i += kWidth) tile[i] = 1;
  __syncthreads();
  fragment<matrix_a, 16, 16, 16, __half, row_major> left;
  fragment<matrix_b, 16, 16, 16, __half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  load_matrix_sync(left, tile, 16);
  load_matrix_sync(right, tile, 16);
  mma_sync(sum, left, right, sum);
  if (threadIdx.x < 32) store_matrix_sync(data, sum, 16, mem_row_major);
}

// An early return, one flag that all set, neighbouring bytes, and loads that the compiler makes ahead of their
// condition.
__global__ void use_idioms(float* data, int count) {
  __shared__ float tile[8];
  __shared__ char bytes[kWidth];
  __shared__ int flag;
  if (threadIdx.x >= 100) return;
  if (threadIdx.x < count) tile[threadIdx.x] = 1;
  bytes[threadIdx.x] = 1;
  flag = 1;
  __syncthreads();
  float sum = flag + bytes[99 - threadIdx.x];
  for (int i = 0; i < 8; ++i) sum += i < count ? tile[i] : 0;
  data[threadIdx.x] = sum;
}

// expect: clean
SCENARIO(threads_are_ordered_in_every_way) {
  require(first_result(use_named_barriers, 1) == 3);
  require(first_result(use_cub, 1) == 2);
  require(first_result(use_tensor_cores, 1) == 16);
  require(first_result(use_idioms, 1, 3) == 5);
}
