// What kernels do with memory, however they are launched and however they load it.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <gpucheck/gpucheck.h>

#include <memory>
#include <thread>

#include "arrays.cuh"

__global__ void add_one_together(float* out, const float* in, int count) {
  const int i = thread_index();
  const float value = i < count ? in[i] : 0;
  cooperative_groups::this_grid().sync();
  if (i < count) out[i] = value + 1;
}

// expect: uninit-read
// builds: per-thread shared
SCENARIO(each_launch_entry) {
  const Array input = ones_if_fixed(), output;
  float *in = input, *out = output;
  int count = kCount;
  void* arguments[] = {&out, &in, &count};
  const cudaLaunchConfig_t config{kBlocks, kThreads};
  add_one<<<kBlocks, kThreads>>>(out, in, count);                                   // <- here
  ok(cudaLaunchKernel(add_one, kBlocks, kThreads, arguments));                      // <- here
  ok(cudaLaunchKernelEx(&config, add_one, out, in, count));                         // <- here
  ok(cudaLaunchCooperativeKernel(add_one_together, kBlocks, kThreads, arguments));  // <- here
  require_all(out, 2);
}

__global__ void read_shifted(float* out, const float* in, long long shift, int count) {
  const int i = thread_index();
  if (i < count) out[i] = in[i + shift];  // <- here
}

// expect: out-of-bounds
SCENARIO(underflow) {
  const Array out, in = ones();
  read_shifted<<<kBlocks, kThreads>>>(out, in, fixed ? 0 : -1, kCount);
  require_all(out, 1);
}

// expect: out-of-bounds
SCENARIO(overflow_past_the_red_zone) {
  const Array out, in = ones();
  read_shifted<<<kBlocks, kThreads>>>(out, in, fixed ? 0 : 16 * kCount, kCount);  // <- here
  require_all(out, 1);
}

// expect: out-of-bounds
SCENARIO(overflow_that_kills_the_context) {
  const Array out, in = ones();
  read_shifted<<<kBlocks, kThreads>>>(out, in, fixed ? 0 : -(1LL << 40), kCount);  // <- here
  require_all(out, 1);
}

__global__ void append(float* log, int* length) { log[(*length)++] = 1; }

// expect: out-of-bounds
SCENARIO(overrun_from_launch_2000) {
  const Array log(1999);
  const ArrayOf<int> length(std::vector{0});
  for (int step = 0; step < (fixed ? 1999 : 2010); ++step) {
    append<<<1, 1>>>(log, length);  // <- here
  }
  require_all(log, 1, 1999);
}

template <class T>
__global__ void double_as_float(float* out, const T* in, int count) {
  if (thread_index() < count) out[thread_index()] = 2 * static_cast<float>(in[thread_index()]);
}

// expect: uninit-read
SCENARIO(each_element_type) {
  const auto doubles = ones_if_fixed<double>();
  const auto halves = ones_if_fixed<__half>();
  const auto bytes = ones_if_fixed<unsigned char>();
  const auto integers = ones_if_fixed<int>();
  const Array out(4 * kCount);
  double_as_float<<<kBlocks, kThreads>>>(out, doubles.get(), kCount);                // <- here
  double_as_float<<<kBlocks, kThreads>>>(out + kCount, halves.get(), kCount);        // <- here
  double_as_float<<<kBlocks, kThreads>>>(out + 2 * kCount, bytes.get(), kCount);     // <- here
  double_as_float<<<kBlocks, kThreads>>>(out + 3 * kCount, integers.get(), kCount);  // <- here
  require_all(out, 2, 4 * kCount);
}

__global__ void count_threads(float* total) {
  atomicAdd(total, 1.0f);  // <- here
}

// expect: uninit-read
SCENARIO(atomic_on_fresh_counter) {
  const Array total = ones_if_fixed(1);
  count_threads<<<kBlocks, kThreads>>>(total);
  require_all(total, 1 + kBlocks * kThreads, 1);
}

__global__ void gather(float* out, const float* in, const int* indices, int count) {
  if (thread_index() < count) out[thread_index()] = in[indices[thread_index()]];
}

// expect: uninit-read
SCENARIO(unwritten_index_kills_the_context) {
  const Array in = ones(), out;
  const auto indices = ones_if_fixed<int>();
  gather<<<kBlocks, kThreads>>>(out, in, indices, kCount);  // <- here
  require_all(out, 1);
}

__global__ void add_one_by_async_copy(float* out, const float* in) {
  __shared__ float tile[kThreads];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], sizeof(float));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  out[threadIdx.x] = tile[threadIdx.x] + 1;
}

// Before Hopper there are no bulk copies, and it loads as usual.
__global__ void add_one_by_bulk_copy(float* out, const float* in) {
  __shared__ alignas(16) float tile[kThreads];
#if __CUDA_ARCH__ >= 900
  __shared__ uint64_t arrival;
  if (threadIdx.x == 0) {
    asm volatile(
        "{ .reg .pred done;\n"
        "mbarrier.init.shared.b64 [%0], 1;\n"
        "fence.proxy.async;\n"
        "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %3;\n"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];\n"
        "again: mbarrier.try_wait.parity.shared.b64 done, [%0], 0;\n"
        "@!done bra again; }" ::"r"(unsigned(__cvta_generic_to_shared(&arrival))),
        "r"(unsigned(__cvta_generic_to_shared(tile))), "l"(in), "n"(sizeof tile)
        : "memory");
  }
#else
  tile[threadIdx.x] = in[threadIdx.x];
#endif
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x] + 1;
}

// expect: uninit-read
SCENARIO(async_and_bulk_copies_of_unwritten_memory) {
  const Array in = ones_if_fixed(kThreads), out(2 * kThreads);
  add_one_by_async_copy<<<1, kThreads>>>(out, in);            // <- here
  add_one_by_bulk_copy<<<1, kThreads>>>(out + kThreads, in);  // <- here
  require_all(out, 2, 2 * kThreads);
}

// expect: out-of-bounds
SCENARIO(async_and_bulk_copies_past_the_end) {
  const Array in = ones(fixed ? kThreads : kThreads - 8), out(2 * kThreads);
  add_one_by_async_copy<<<1, kThreads>>>(out, in);            // <- here
  add_one_by_bulk_copy<<<1, kThreads>>>(out + kThreads, in);  // <- here
  require_all(out, 2, 2 * kThreads);
}

template <class T>
__global__ void move_all(T* out, const T* in, int count) {
  if (thread_index() < count) out[thread_index()] = in[thread_index()];
}

struct alignas(16) Particle {
  double position;
  float mass;
};

static void write_fields(Particle* particles) {
  for (int i = 0; i < kCount; ++i) particles[i].position = i, particles[i].mass = 1;
}

// expect: clean
SCENARIO(struct_padding_is_moved) {
  const std::unique_ptr<Particle[]> host(new Particle[kCount]);
  write_fields(host.get());
  const ArrayOf<Particle> in, out;
  ok(cudaMemcpy(in, host.get(), kCount * sizeof(Particle), cudaMemcpyHostToDevice));
  move_all<<<kBlocks, kThreads>>>(out.get(), in.get(), kCount);
  require(download(out.get(), kCount).back().position == kCount - 1);
}

// expect: clean
SCENARIO(struct_padding_is_moved_from_managed_memory) {
  Particle* in = nullptr;
  ok(cudaMallocManaged(&in, kCount * sizeof(Particle)));
  write_fields(in);
  const ArrayOf<Particle> out;
  move_all<<<kBlocks, kThreads>>>(out.get(), in, kCount);
  require(download(out.get(), kCount).back().position == kCount - 1);
  ok(cudaFree(in));
}

__global__ void add_one_by_fours(float* out, const float4* in, int count) {
  const int first = 4 * thread_index();
  if (first >= count) return;
  const float4 four = in[thread_index()];
  const float values[] = {four.x, four.y, four.z, four.w};
  for (int i = 0; i < 4; ++i) {
    if (first + i < count) out[first + i] = values[i] + 1;
  }
}

// expect: clean
SCENARIO(vector_load_masks_its_tail) {
  for (int count = kCount - 3; count < kCount; ++count) {
    const Array in, out(count);
    fill<<<kBlocks, kThreads>>>(in, 1, count);
    add_one_by_fours<<<1, kThreads>>>(out, reinterpret_cast<float4*>(in.get()), count);
    require_all(out, 2, count);
  }
}

// expect: uninit-read
SCENARIO(half_filled_buffer_is_moved_and_then_used) {
  const Array in, moved, out;
  fill<<<kBlocks, kThreads>>>(in, 1, kCount / 2);
  move_all<<<kBlocks, kThreads>>>(moved.get(), in.get(), kCount);
  add_one<<<kBlocks, kThreads>>>(out, moved, fixed ? kCount / 2 : kCount);  // <- here
  require_all(out, 2, kCount / 2);
}

// expect: host-pointer
SCENARIO(host_pointer_as_argument) {
  const std::vector<float> host(kCount, 1);
  const Array device(host), out;
  add_one<<<kBlocks, kThreads>>>(out, fixed ? device.get() : host.data(), kCount);  // <- here
  require_all(out, 2);
}

__global__ void use_device_heap(float* out) {
  auto* scratch = static_cast<volatile float*>(malloc(sizeof(float)));
  *scratch = 1;
  out[threadIdx.x] = *scratch;
  free(const_cast<float*>(scratch));
  if (threadIdx.x == 0) printf("printed by thread %u\n", threadIdx.x);
}

// expect: clean
SCENARIO(device_heap_and_printf) {
  const Array out(32);
  use_device_heap<<<1, 32>>>(out);
  require_all(out, 1, 32);
}

// It gives up after some 20 s, so that a hang fails the scenario and frees the GPU.
__global__ void wait_for_host(const volatile int* go, float* out) {
  const long long start = clock64();
  while (*go == 0 && clock64() - start < 40'000'000'000) __nanosleep(1000);
  *out = *go;
}

// expect: clean
SCENARIO(kernel_waits_while_the_host_works) {
  const Stream waiting, working;
  const Array answer(1), data = ones();
  int* go = nullptr;
  ok(cudaMallocHost(&go, sizeof(int)));
  *go = 0;
  // Loading a kernel can wait for the whole device, natively too, so it is done first.
  cudaFuncAttributes attributes{};
  ok(cudaFuncGetAttributes(&attributes, add_one));
  ok(cudaFuncGetAttributes(&attributes, fill));

  wait_for_host<<<1, 1, 0, waiting>>>(go, answer);
  const Array allocated_meanwhile;
  fill<<<kBlocks, kThreads, 0, working>>>(allocated_meanwhile, 5, kCount);
  for (int step = 0; step < 10; ++step) add_one<<<kBlocks, kThreads, 0, working>>>(data, data, kCount);
  ok(cudaStreamSynchronize(working));
  *static_cast<volatile int*>(go) = 1;
  require_all(answer, 1, 1);
  require_all(data, 11);
  require_all(allocated_meanwhile, 5);
  ok(cudaFreeHost(go));
}

// expect: uninit-read
// builds: per-thread
SCENARIO(one_of_many_threads) {
  const auto work = [](bool forgets) {
    const Stream stream;
    for (int step = 0; step < 20; ++step) {
      const Array in, out;
      if (!forgets) fill<<<kBlocks, kThreads, 0, stream>>>(in, step, kCount);
      add_one<<<kBlocks, kThreads, 0, stream>>>(out, in, kCount);  // <- here
      require_all(out, step + 1);
    }
  };
  std::vector<std::jthread> threads;
  for (int i = 0; i < 6; ++i) threads.emplace_back(work, i == 3 && !fixed);
}

// expect: out-of-bounds
// options: --poison=off
SCENARIO(bounds_without_poison) {
  const Array unwritten, out;
  require(gpucheck_counter("allocations") >= 2 && gpucheck_counter("allocations_poisoned") == 0);
  add_one<<<kBlocks, kThreads>>>(out, unwritten, kCount);
  fill<<<kBlocks, kThreads>>>(out, 1, fixed ? kCount : kCount + 1);  // <- here
  require_all(out, 1);
}

__global__ void read_next(float* out, const float* in, int* position) {
  *out = in[(*position)++];  // <- here
}

// expect: out-of-bounds
// options: --trace=all
SCENARIO(late_read_with_every_launch_traced) {
  const Array in = ones(200), out(1);
  const ArrayOf<int> position(std::vector{0});
  for (int step = 0; step < (fixed ? 200 : 201); ++step) read_next<<<1, 1>>>(out, in, position);
  require_all(out, 1, 1);
  require(gpucheck_counter("launches_traced") == 200);
}

// expect: out-of-bounds uninit-download
// options: --trace=none
SCENARIO(red_zones_and_scans_without_the_tracer) {
  const Array overrun, unwritten = ones_if_fixed();
  fill<<<kBlocks, kThreads>>>(overrun, 1, fixed ? kCount : kCount + 1);  // <- here
  require(download(unwritten.get(), kCount).back() == 1);                // <- here
  require(gpucheck_counter("launches") == 1 && gpucheck_counter("launches_traced") == 0);
}
