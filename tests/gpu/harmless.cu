// Correct programs that a checker can easily hang, crash or disturb, and faults in the same settings.
// link: -lcuda
#include <cuda.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "arrays.cuh"

namespace {

__device__ unsigned long long now_ns() {
  unsigned long long time;
  asm volatile("mov.u64 %0, %globaltimer;" : "=l"(time));
  return time;
}

// flags[0] tells it to stop. If that does not come, it gives up and sets flags[1].
__global__ void serve(volatile int* flags) {
  if (threadIdx.x == 0) {
    const auto deadline = now_ns() + 12'000'000'000;
    while (flags[0] == 0 && now_ns() < deadline) __nanosleep(200);
    if (flags[0] == 0) flags[1] = 1;
  }
  __syncthreads();
}

template <class T>
class Pinned {
 public:
  explicit Pinned(size_t count, T value = {}) {
    ok(cudaMallocHost(&data_, count * sizeof(T)));
    std::fill_n(data_, count, value);
  }
  Pinned(const Pinned&) = delete;
  ~Pinned() { ok(cudaFreeHost(data_)); }

  operator T*() const { return data_; }

 private:
  T* data_ = nullptr;
};

// A kernel that holds every multiprocessor until the host uploads a flag on `copying`.
class Server {
 public:
  void start(int blocks_per_multiprocessor = 8) {
    int multiprocessors = 0;
    ok(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    ok(cudaMemsetAsync(flags, 0, 2 * sizeof(int), serving_));
    ok(cudaStreamSynchronize(serving_));
    serve<<<multiprocessors * blocks_per_multiprocessor, kThreads, 0, serving_>>>(flags);
    usleep(50'000);
  }

  void stop() {
    ok(cudaMemcpyAsync(flags, one_, sizeof(int), cudaMemcpyHostToDevice, copying));
    require(download(flags.get(), 2)[1] == 0);
  }

  const ArrayOf<int> flags{2};
  const Stream copying;

 private:
  const Stream serving_;
  const Pinned<int> one_{1, 1};
};

class GreenContext {
 public:
  GreenContext() {
    CUdevResource all{};
    CUdevResource part{};
    CUdevResourceDesc description = nullptr;
    unsigned groups = 1;
    ok(cudaFree(nullptr));
    ok(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    ok(cuDevSmResourceSplitByCount(&part, &groups, &all, nullptr, 0, 16));
    ok(cuDevResourceGenerateDesc(&description, &part, 1));
    ok(cuGreenCtxCreate(&handle, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  }
  GreenContext(const GreenContext&) = delete;
  ~GreenContext() { ok(cuGreenCtxDestroy(handle)); }

  CUgreenCtx handle = nullptr;
};

__device__ volatile int* flag_in_memory;
__global__ void raise_flag_in_memory() { *flag_in_memory = 1; }
__global__ void raise_flag(volatile int* flag) { *flag = 1; }

// A worker that blocks every signal reads a download once `raise` has set a flag behind it.
template <class Raise>
void read_on_deaf_thread(Raise raise) {
  constexpr size_t kLarge = 1 << 18;
  const Array data = ones(kLarge);
  const Pinned<float> host(kLarge);
  const Pinned<int> flag(1);
  const Stream stream;
  int* flag_address = flag;
  ok(cudaMemcpyToSymbol(flag_in_memory, &flag_address, sizeof flag_address));
  ok(cudaStreamSynchronize(nullptr));
  float last = 0;
  std::thread worker([&] {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    while (*static_cast<volatile int*>(flag) == 0) std::this_thread::yield();
    last = host[kLarge - 1];
  });
  ok(cudaMemcpyAsync(host, data, kLarge * sizeof(float), cudaMemcpyDeviceToHost, stream));
  raise(flag, stream);
  worker.join();
  ok(cudaStreamSynchronize(stream));
  require(last == 1);
}

}  // namespace

// expect: clean
// runs: alone
SCENARIO(persistent_kernel_beside_uploads_and_pools) {
  constexpr size_t kLarge = 1 << 20;
  const Pinned<float> host(kLarge, 1);
  const Array data(kLarge);
  Server server;
  for (int round = 0; round < 6; ++round) {
    // Still under way when the kernel starts.
    ok(cudaMemcpyAsync(data, host, kLarge * sizeof(float), cudaMemcpyHostToDevice, server.copying));
    server.start();
    float* staged = nullptr;
    ok(cudaMallocAsync(&staged, kLarge * sizeof(float), server.copying));
    ok(cudaMemcpyAsync(staged, host, kLarge * sizeof(float), cudaMemcpyHostToDevice, server.copying));
    ok(cudaFreeAsync(staged, server.copying));
    ok(cudaStreamSynchronize(server.copying));
    server.stop();
  }
}

// expect: clean
// runs: alone
SCENARIO(persistent_kernel_beside_allocation) {
  const Pinned<float> host(kCount, 3);
  Server server;
  server.start();
  const Array late;
  ok(cudaMemcpyAsync(late, host, kBytes, cudaMemcpyHostToDevice, server.copying));
  server.stop();
  // The fill that had no room must not land now.
  require_all(late, 3);
}

// expect: uninit-download
// runs: alone
SCENARIO(persistent_kernel_beside_half_written_download) {
  const Array result;
  const Pinned<float> host(kCount);
  fill<<<kBlocks, kThreads>>>(result, 1, fixed ? kCount : kCount / 2);
  ok(cudaDeviceSynchronize());
  Server server;
  server.start();
  ok(cudaMemcpyAsync(host, result, kBytes, cudaMemcpyDeviceToHost, server.copying));  // <- here
  ok(cudaStreamSynchronize(server.copying));
  server.stop();
}

// expect: clean
// runs: alone
SCENARIO(persistent_kernel_stopped_by_a_graph) {
  Server server;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t stopper = nullptr;
  ok(cudaStreamBeginCapture(server.copying, cudaStreamCaptureModeGlobal));
  raise_flag<<<1, 1, 0, server.copying>>>(server.flags);
  ok(cudaStreamEndCapture(server.copying, &graph));
  ok(cudaGraphInstantiate(&stopper, graph));
  ok(cudaGraphLaunch(stopper, server.copying));
  ok(cudaDeviceSynchronize());
  server.start(1);
  ok(cudaGraphLaunch(stopper, server.copying));
  require(download(server.flags.get(), 2)[1] == 0);
  ok(cudaGraphExecDestroy(stopper));
  ok(cudaGraphDestroy(graph));
}

// expect: clean
SCENARIO(deaf_thread_waits_for_flag_found_in_memory) {
  read_on_deaf_thread([](int* /*flag*/, cudaStream_t stream) { raise_flag_in_memory<<<1, 1, 0, stream>>>(); });
}

// expect: clean
SCENARIO(deaf_thread_waits_for_stream_to_write_flag) {
  read_on_deaf_thread([](int* flag, cudaStream_t stream) {
    ok(cuStreamWriteValue32(stream, reinterpret_cast<CUdeviceptr>(flag), 1, 0));
  });
}

// expect: async-race
SCENARIO(deaf_thread_reads_too_early) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  const Array data = ones(4096);
  const Pinned<float> host(4096);
  const Stream stream;
  ok(cudaMemcpyAsync(host, data, 4096 * sizeof(float), cudaMemcpyDeviceToHost, stream));  // <- here
  if (fixed) ok(cudaStreamSynchronize(stream));
  require(*static_cast<volatile float*>(host) == 1);
  ok(cudaStreamSynchronize(stream));
}

// expect: out-of-bounds
SCENARIO(green_context_made_current) {
  const Array outlives_them;
  for (int life = 0; life < 3; ++life) {
    const GreenContext green;
    CUcontext context = nullptr;
    ok(cuCtxFromGreenCtx(&context, green.handle));
    ok(cuCtxPushCurrent(context));
    {
      const Array in = ones();
      add_one<<<kBlocks, kThreads>>>(outlives_them, in, fixed || life < 2 ? kCount : kCount + 1);  // <- here
      require_all(outlives_them, 2);
    }
    ok(cuCtxPopCurrent(&context));
  }
  add_one<<<kBlocks, kThreads>>>(outlives_them, outlives_them, kCount);
  require_all(outlives_them, 3);
}

// expect: uninit-download
SCENARIO(green_stream_allocates_and_downloads) {
  const GreenContext green;
  CUstream stream = nullptr;
  ok(cuGreenCtxStreamCreate(&stream, green.handle, CU_STREAM_NON_BLOCKING, 0));
  float* data = nullptr;
  std::vector<float> host(kCount);
  ok(cudaMallocAsync(&data, kBytes, stream));
  fill<<<kBlocks, kThreads, 0, stream>>>(data, 1, fixed ? kCount : kCount / 2);
  ok(cudaMemcpyAsync(host.data(), data, kBytes, cudaMemcpyDeviceToHost, stream));  // <- here
  ok(cudaFreeAsync(data, stream));
  ok(cudaStreamSynchronize(stream));
  ok(cuStreamDestroy(stream));
}

// expect: clean
SCENARIO(global_capture_beside_busy_threads) {
  const Array data = ones();
  const Stream capturing;
  std::atomic<bool> stop{false};
  std::thread other([&] {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    ok(cudaThreadExchangeStreamCaptureMode(&mode));
    const Stream stream;
    for (int count = 1; !stop; count = count % kCount + 1) {
      const Array scratch(count);
      size_t free_bytes = 0;
      size_t total_bytes = 0;
      fill<<<kBlocks, kThreads, 0, stream>>>(scratch, 1, count);
      ok(cudaStreamSynchronize(stream));
      ok(cudaMemGetInfo(&free_bytes, &total_bytes));
    }
  });
  constexpr int kRounds = 300;
  for (int round = 0; round < kRounds; ++round) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t exec = nullptr;
    ok(cudaStreamBeginCapture(capturing, cudaStreamCaptureModeGlobal));
    add_one<<<kBlocks, kThreads, 0, capturing>>>(data, data, kCount);
    usleep(200);
    ok(cudaStreamEndCapture(capturing, &graph));
    ok(cudaGraphInstantiate(&exec, graph));
    ok(cudaGraphLaunch(exec, capturing));
    ok(cudaStreamSynchronize(capturing));
    ok(cudaGraphExecDestroy(exec));
    ok(cudaGraphDestroy(graph));
  }
  stop = true;
  other.join();
  require_all(data, 1 + kRounds);
}

// expect: clean
// options: --checks=-leak
// builds: shared
SCENARIO(exit_while_threads_are_busy) {
  ok(cudaFree(nullptr));
  for (int thread = 0; thread < 4; ++thread) {
    std::thread([thread] {
      cudaStream_t stream = nullptr;
      cudaStreamCreate(&stream);
      for (int count = 1;; count = count % kCount + 1) {
        float* data = nullptr;
        float first = 0;
        if ((thread % 2 == 0 ? cudaMalloc(&data, kBytes) : cudaMallocAsync(&data, kBytes, stream)) != cudaSuccess)
          return;
        fill<<<kBlocks, kThreads, 0, stream>>>(data, 1, count);
        cudaMemcpyAsync(&first, data, sizeof first, cudaMemcpyDeviceToHost, stream);
        thread % 2 == 0 ? cudaFree(data) : cudaFreeAsync(data, stream);
      }
    }).detach();
  }
  usleep(500'000);
}
