// Cooperative groups and pipelines. They use generic pointers, so an older tracer watches no block of their file.
#include <cooperative_groups.h>
#include <cuda/pipeline>

#include "blocks.cuh"

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

__global__ void use_groups(float* data) {
  __shared__ float tile[kWidth];
  const auto eight = cg::tiled_partition<8>(cg::this_thread_block());
  float value = 0;
  for (int turn = 0; turn <= threadIdx.x / 8; ++turn) {
    tile[threadIdx.x] = value + 1;
    eight.sync();
    value = tile[threadIdx.x ^ 7];
    eight.sync();
  }
  const auto wide = cg::tiled_partition<64>(cg::this_thread_block());
  tile[threadIdx.x] = value;
  wide.sync();
  data[threadIdx.x] = tile[threadIdx.x ^ 32];
}

__global__ void use_pipeline(float* data) {
  __shared__ float tiles[2][kWidth];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  float sum = 0;
  for (int turn = 0; turn < 4; ++turn) {
    pipeline.producer_acquire();
    cuda::memcpy_async(block, tiles[turn % 2], data + kWidth, sizeof tiles[0], pipeline);
    pipeline.producer_commit();
    pipeline.consumer_wait();
    sum += tiles[turn % 2][kWidth - 1 - threadIdx.x];
    pipeline.consumer_release();
  }
  data[threadIdx.x] = sum;
}

// expect: clean
SCENARIO(groups_order_their_threads) {
  require(first_result(use_groups, 1) == 5);
  require(first_result(use_pipeline, 1) == 4);
}
