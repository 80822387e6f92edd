// Every kind of allocation, and every way to free one wrongly.
#include <gpucheck/gpucheck.h>

#include "arrays.cuh"

namespace {

cudaMemPool_t create_pool() {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 0};
  cudaMemPool_t pool = nullptr;
  ok(cudaMemPoolCreate(&pool, &properties));
  return pool;
}

// One buffer of kCount floats from each allocator.
struct Kinds {
  Kinds() {
    size_t pitch = 0;
    ok(cudaMallocPitch(&pitched, &pitch, kBytes, 1));
    pitched_count = static_cast<int>(pitch / sizeof(float));
    ok(cudaMallocHost(&pinned, kBytes));
    ok(cudaMallocManaged(&managed, kBytes));
    ok(cudaMallocAsync(&ordered, kBytes, nullptr));
    ok(cudaMallocFromPoolAsync(&pooled, kBytes, pool, nullptr));
  }

  ~Kinds() {
    ok(cudaFree(pitched));
    ok(cudaFreeHost(pinned));
    ok(cudaFree(managed));
    ok(cudaFreeAsync(ordered, nullptr));
    ok(cudaFreeAsync(pooled, nullptr));
    ok(cudaDeviceSynchronize());
    ok(cudaMemPoolDestroy(pool));
  }

  std::vector<float*> all() const { return {pitched, pinned, managed, ordered, pooled}; }

  cudaMemPool_t pool = create_pool();
  float *pitched, *pinned, *managed, *ordered, *pooled;
  int pitched_count;
};

}  // namespace

// expect: uninit-read
// builds: per-thread shared
SCENARIO(unwritten_in_each_kind) {
  const Kinds kinds;
  const Array out;
  for (float* buffer : kinds.all()) {
    if (fixed) fill<<<kBlocks, kThreads>>>(buffer, 1, kCount);
  }
  add_one<<<kBlocks, kThreads>>>(out, kinds.pitched, kCount);  // <- here
  add_one<<<kBlocks, kThreads>>>(out, kinds.pinned, kCount);   // <- here
  add_one<<<kBlocks, kThreads>>>(out, kinds.managed, kCount);  // <- here
  add_one<<<kBlocks, kThreads>>>(out, kinds.ordered, kCount);  // <- here
  add_one<<<kBlocks, kThreads>>>(out, kinds.pooled, kCount);   // <- here
  require_all(out, 2);
}

// expect: out-of-bounds
SCENARIO(overrun_in_each_kind) {
  const Kinds kinds;
  const int extra = fixed ? 0 : 1;
  fill<<<2 * kBlocks, kThreads>>>(kinds.pitched, 1, kinds.pitched_count + extra);  // <- here
  fill<<<kBlocks, kThreads>>>(kinds.managed, 1, kCount + extra);                   // <- here
  fill<<<kBlocks, kThreads>>>(kinds.ordered, 1, kCount + extra);                   // <- here
  fill<<<kBlocks, kThreads>>>(kinds.pooled, 1, kCount + extra);                    // <- here
  fill<<<kBlocks, kThreads>>>(kinds.pinned, 1, kCount + extra);                    // <- here
  for (const float* buffer : kinds.all()) require_all(buffer, 1);
}

// expect: clean
SCENARIO(host_writes_what_kernels_read) {
  const Kinds kinds;
  std::vector<float> registered(kCount, 1);
  float* registered_on_device = nullptr;
  ok(cudaHostRegister(registered.data(), kBytes, cudaHostRegisterMapped));
  ok(cudaHostGetDevicePointer(&registered_on_device, registered.data(), 0));
  std::fill_n(kinds.pinned, kCount, 1.0f);
  std::fill_n(kinds.managed, kCount, 1.0f);
  for (float* buffer : {kinds.pinned, kinds.managed, registered_on_device}) {
    add_one<<<kBlocks, kThreads>>>(buffer, buffer, kCount);
    require_all(buffer, 2);
  }
  require(kinds.pinned[kCount - 1] == 2 && kinds.managed[kCount - 1] == 2 && registered.back() == 2);
  ok(cudaHostUnregister(registered.data()));

  float* empty = nullptr;
  ok(cudaMalloc(&empty, 0));
  ok(cudaFree(empty));
}

// expect: clean
// builds: per-thread
SCENARIO(stream_ordered_across_two_streams) {
  const Stream producer, consumer;
  const Array out;
  const cudaMemPool_t pool = create_pool();
  cudaEvent_t written = nullptr;
  ok(cudaEventCreateWithFlags(&written, cudaEventDisableTiming));
  // More steps than the quarantine has places, and some blocks that are too large for it.
  for (int step = 0; step < 600; ++step) {
    float* scratch = nullptr;
    ok(cudaMallocFromPoolAsync(&scratch, step % 100 == 0 ? 96 << 20 : kBytes, pool, producer));
    fill<<<kBlocks, kThreads, 0, producer>>>(scratch, step, kCount);
    ok(cudaEventRecord(written, producer));
    ok(cudaStreamWaitEvent(consumer, written));
    add_one<<<kBlocks, kThreads, 0, consumer>>>(out, scratch, kCount);
    ok(cudaFreeAsync(scratch, consumer));
  }
  require_all(out, 600);

  uint64_t used = 1;
  ok(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
  require(used == 0);
  ok(cudaMemPoolDestroy(pool));
  ok(cudaEventDestroy(written));
}

// expect: uninit-read
SCENARIO(unwritten_end_of_large_block) {
  constexpr size_t kLarge = 64 << 20;
  const Array out;
  float* large = nullptr;
  ok(cudaMallocAsync(&large, kLarge * sizeof(float), nullptr));
  ok(cudaMemsetAsync(large, 0, fixed ? kLarge * sizeof(float) : kLarge));
  add_one<<<kBlocks, kThreads>>>(out, large + kLarge - kCount, kCount);  // <- here
  ok(cudaFreeAsync(large, nullptr));
  require_all(out, 1);
}

// expect: use-after-free
// builds: per-thread
SCENARIO(kernel_uses_freed_memory) {
  const Stream stream;
  const Array out;
  float *plain = nullptr, *ordered = nullptr;
  ok(cudaMalloc(&plain, kBytes));
  ok(cudaMallocAsync(&ordered, kBytes, stream));
  fill<<<kBlocks, kThreads, 0, stream>>>(plain, 1, kCount);
  const auto free_both = [&] {
    ok(cudaStreamSynchronize(stream));
    ok(cudaFree(plain));
    ok(cudaFreeAsync(ordered, stream));
  };
  if (!fixed) free_both();
  const Array same_size;                                          // natively, it takes the freed address
  add_one<<<kBlocks, kThreads, 0, stream>>>(out, plain, kCount);  // <- here
  fill<<<kBlocks, kThreads, 0, stream>>>(ordered, 1, kCount);     // <- here
  if (fixed) free_both();
  require_all(out, 2);
}

// expect: use-after-free
SCENARIO(copy_uses_freed_memory) {
  std::vector<float> host(kCount, 1);
  float* data = nullptr;
  ok(cudaMalloc(&data, kBytes));
  if (!fixed) cudaFree(data);
  ok(cudaMemcpy(data, host.data(), kBytes, cudaMemcpyHostToDevice));  // <- here
  ok(cudaMemset(data, 0, kBytes));                                    // <- here
  ok(cudaMemcpy(host.data(), data, kBytes, cudaMemcpyDeviceToHost));  // <- here
  if (fixed) ok(cudaFree(data));
  require(host.back() == 0);
}

__global__ void add_rows(float* out, float* const* rows, int count) {
  const int i = thread_index();
  if (i < count) out[i] = rows[0][i] + rows[1][i];
}

// expect: use-after-free
SCENARIO(pointer_table_outlives_a_row) {
  const Array first = ones();
  const Array out;
  float* second = nullptr;
  ok(cudaMalloc(&second, kBytes));
  fill<<<kBlocks, kThreads>>>(second, 2, kCount);
  const ArrayOf<float*> table(std::vector{first.get(), second});
  for (int step = 0; step < 20; ++step) {
    if (step == 10 && !fixed) cudaFree(second);
    add_rows<<<kBlocks, kThreads>>>(out, table, kCount);  // <- here
  }
  require_all(out, 3);
  if (fixed) ok(cudaFree(second));
}

// expect: bad-free
SCENARIO(freed_twice) {
  float *plain = nullptr, *large = nullptr, *ordered = nullptr, *pinned = nullptr;
  ok(cudaMalloc(&plain, kBytes));
  ok(cudaMalloc(&large, 128 << 20));  // too large for the quarantine
  ok(cudaMallocAsync(&ordered, kBytes, nullptr));
  ok(cudaMallocHost(&pinned, kBytes));
  for (int round = 0; round < (fixed ? 1 : 2); ++round) {
    ok(cudaFree(plain));                  // <- here
    ok(cudaFree(large));                  // <- here
    ok(cudaFreeAsync(ordered, nullptr));  // <- here
    ok(cudaFreeHost(pinned));             // <- here
  }
}

// expect: bad-free
SCENARIO(interior_and_unknown_pointers) {
  float* data = nullptr;
  float on_stack = 0;
  ok(cudaMalloc(&data, kBytes));
  ok(cudaFree(fixed ? data : data + 128));    // <- here
  ok(cudaFree(fixed ? nullptr : &on_stack));  // <- here
}

// expect: bad-free
SCENARIO(wrong_deallocator) {
  float *device = nullptr, *pinned = nullptr;
  void* heap = std::malloc(kBytes);
  ok(cudaMalloc(&device, kBytes));
  ok(cudaMallocHost(&pinned, kBytes));
  ok(cudaFreeHost(fixed ? pinned : device));  // <- here
  ok(cudaFree(fixed ? device : heap));        // <- here
  std::free(fixed ? heap : pinned);           // <- here
}

// expect: leak
SCENARIO(never_freed) {
  float *plain = nullptr, *pinned = nullptr, *managed = nullptr, *ordered = nullptr;
  ok(cudaMalloc(&plain, kBytes));                  // <- here
  ok(cudaMallocHost(&pinned, kBytes));             // <- here
  ok(cudaMallocManaged(&managed, kBytes));         // <- here
  ok(cudaMallocAsync(&ordered, kBytes, nullptr));  // <- here
  if (!fixed) return;
  ok(cudaFreeHost(pinned));
  for (float* buffer : {plain, managed, ordered}) ok(cudaFree(buffer));
}

// expect: clean
// runs: alone
SCENARIO(quarantine_gives_way) {
  constexpr size_t kMiB = 1 << 20;
  const Array out;
  fill<<<kBlocks, kThreads>>>(out, 1, kCount);
  require_all(out, 1);
  size_t free_bytes = 0, total_bytes = 0;
  ok(cudaMemGetInfo(&free_bytes, &total_bytes));
  for (int i = 0; i < 15; ++i) const ArrayOf<char> freed(4 * kMiB);

  const size_t count = (free_bytes - 24 * kMiB) / sizeof(float);
  const Array everything(count);
  fill<<<kBlocks, kThreads>>>(everything + count - kCount, 2, kCount);
  require_all(everything + count - kCount, 2);
}

// expect: uninit-read
SCENARIO(checks_go_on_after_device_reset) {
  for (int life = 0; life < 2; ++life) {
    float* left_to_the_reset = nullptr;
    ok(cudaMalloc(&left_to_the_reset, kBytes));
    {
      const Array in = life == 0 ? ones() : ones_if_fixed();
      add_one<<<kBlocks, kThreads>>>(left_to_the_reset, in, kCount);  // <- here
      require_all(left_to_the_reset, 2);
    }
    ok(cudaDeviceReset());
  }
}

// expect: uninit-read out-of-bounds use-after-free bad-free
SCENARIO(blocks_of_a_pool) {
  const Array pool(16 * kCount);
  const Array out;
  float* block = pool + 1024;
  gpucheck_block_allocated(block, kBytes, nullptr);
  fill<<<kBlocks, kThreads>>>(block, 1, fixed ? kCount : kCount + 1);  // <- here
  gpucheck_block_freed(block, nullptr);

  gpucheck_block_allocated(block, kBytes, nullptr);
  require(gpucheck_unwritten_bytes(block, kBytes, nullptr) == kBytes);
  if (fixed) fill<<<kBlocks, kThreads>>>(block, 1, kCount);
  add_one<<<kBlocks, kThreads>>>(out, block, kCount);  // <- here
  if (!fixed) gpucheck_block_freed(block, nullptr);
  fill<<<kBlocks, kThreads>>>(block, 0, kCount);  // <- here
  gpucheck_block_freed(block, nullptr);           // <- here
  require_all(out, 2);
  require(gpucheck_counter("pool_blocks") == 2);
}
