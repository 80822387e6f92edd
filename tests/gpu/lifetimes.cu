// What frees, resets and caches do and do not do.
#include <cub/util_allocator.cuh>

#include "arrays.cuh"

namespace {

__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

}  // namespace

// expect: async-race
SCENARIO(free_of_pool_memory_is_no_wait_for_an_upload) {
  const Stream stream;
  const Array data;
  float* host = nullptr;
  void* scratch = nullptr;
  ok(cudaMallocHost(&host, kBytes));
  std::fill_n(host, kCount, 1);
  ok(fixed ? cudaMalloc(&scratch, 64) : cudaMallocAsync(&scratch, 64, stream));
  ok(cudaStreamSynchronize(stream));
  ok(cudaMemcpyAsync(data, host, kBytes, cudaMemcpyHostToDevice, stream));  // <- here
  ok(cudaFree(scratch));
  std::fill_n(host, kCount, 2);
  require_all(data, 1);
  ok(cudaFreeHost(host));
}

// expect: async-race
SCENARIO(only_part_of_a_batch_is_read_at_once) {
  const Stream stream;
  const Array first, second;
  float* host = nullptr;
  ok(cudaMallocHost(&host, 2 * kBytes));
  std::fill_n(host, 2 * kCount, 1);
  void* const to[] = {first.get(), second.get()};
  const void* const from[] = {host, host + kCount};
  const size_t bytes[] = {kBytes, kBytes};
  size_t starts[] = {0, 1};
  cudaMemcpyAttributes attributes[2]{};
  attributes[0].srcAccessOrder = cudaMemcpySrcAccessOrderDuringApiCall;
  attributes[1].srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  spin<<<1, 1, 0, stream>>>(1'000'000);
  ok(cudaMemcpyBatchAsync(to, from, bytes, 2, attributes, starts, 2, stream));  // <- here
  std::fill_n(host, fixed ? kCount : 2 * kCount, 2);
  require_all(first, 1);
  ok(cudaFreeHost(host));
}

// expect: leak
SCENARIO(reset_hides_managed_scratch_of_each_step) {
  float* weights = nullptr;
  ok(cudaMalloc(&weights, kBytes));
  fill<<<kBlocks, kThreads>>>(weights, 1, kCount);
  for (int step = 0; step < 5; ++step) {
    float* scratch = nullptr;
    ok(cudaMallocManaged(&scratch, kBytes));  // <- here
    add_one<<<kBlocks, kThreads>>>(scratch, weights, kCount);
    if (fixed) ok(cudaFree(scratch));
  }
  ok(cudaDeviceReset());
}

// expect: clean
SCENARIO(layers_are_left_to_the_reset) {
  std::vector<float*> layers(10);
  for (float*& layer : layers) {
    ok(cudaMalloc(&layer, kBytes));
    fill<<<kBlocks, kThreads>>>(layer, 1, kCount);
  }
  for (float* layer : layers) add_one<<<kBlocks, kThreads>>>(layer, layer, kCount);
  ok(cudaDeviceReset());
}

// expect: bad-free
SCENARIO(large_and_pinned_buffers_freed_after_reset) {
  void* large = nullptr;
  void* pinned = nullptr;
  ok(cudaMalloc(&large, 8 << 20));
  ok(cudaMallocHost(&pinned, kBytes));
  if (!fixed) cudaDeviceReset();
  ok(cudaFree(large));       // <- here
  ok(cudaFreeHost(pinned));  // <- here
}

// expect: use-after-free
SCENARIO(buffer_is_copied_after_reset) {
  float* data = nullptr;
  ok(cudaMalloc(&data, kBytes));
  if (!fixed) cudaDeviceReset();
  ok(cudaMemset(data, 0, kBytes));  // <- here
  ok(cudaDeviceReset());
}

// expect: leak
// findings: 1
SCENARIO(block_never_goes_back_to_the_cache) {
  auto* pool = new cub::CachingDeviceAllocator;
  void* blocks[2] = {};
  ok(pool->DeviceAllocate(&blocks[0], 1 << 16));
  ok(pool->DeviceAllocate(&blocks[1], kBytes));  // <- here
  for (void* block : blocks) ok(pool->DeviceFree(block));
  ok(pool->DeviceAllocate(&blocks[1], kBytes));
  fill<<<kBlocks, kThreads>>>(static_cast<float*>(blocks[1]), 1, kCount);
  if (fixed) ok(pool->DeviceFree(blocks[1]));
}
