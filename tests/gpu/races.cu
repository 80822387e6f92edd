// Asynchronous copies and stream-ordered memory: what the program has, and has not, waited for.
#include <unistd.h>

#include <atomic>

#include <gpucheck/gpucheck.h>

#include "arrays.cuh"

namespace {

constexpr cudaMemcpyKind kUp = cudaMemcpyHostToDevice, kDown = cudaMemcpyDeviceToHost;

struct Pinned {
  explicit Pinned(size_t count = kCount) {
    ok(cudaMallocHost(&data, count * sizeof(float)));
    std::fill_n(data, count, 1.0f);
  }
  ~Pinned() { ok(cudaFreeHost(data)); }

  operator float*() const { return data; }

  float* data = nullptr;
};

struct Event {
  explicit Event(cudaStream_t stream) {
    ok(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming));
    ok(cudaEventRecord(handle, stream));
  }
  ~Event() { ok(cudaEventDestroy(handle)); }

  operator cudaEvent_t() const { return handle; }

  cudaEvent_t handle = nullptr;
};

}  // namespace

// expect: async-race
// builds: per-thread
SCENARIO(source_is_refilled_after_a_lucky_pause) {
  const Array device;
  const Pinned source;
  ok(cudaMemcpyAsync(device, source, kBytes, kUp));  // <- here
  fixed ? ok(cudaStreamSynchronize(nullptr)) : void(usleep(50000));
  source[kCount / 2] = 2;
  require_all(device, 1);
}

// expect: async-race
SCENARIO(one_float_is_read_after_waiting_for_another_stream) {
  const Stream stream, other;
  const Array device = ones();
  const Pinned result(1);
  ok(cudaMemcpyAsync(result, device, sizeof(float), kDown, stream));  // <- here
  ok(cudaStreamSynchronize(fixed ? stream : other));
  std::printf("%g\n", result[0]);
  ok(cudaStreamSynchronize(stream));
}

// expect: async-race
SCENARIO(destination_is_saved_after_an_event_that_came_too_soon) {
  constexpr size_t kLarge = 1 << 16;
  const Stream stream;
  const Array device = ones(kLarge);
  const Pinned result(kLarge);
  const Event before(stream);
  ok(cudaMemcpyAsync(result, device, kLarge * sizeof(float), kDown, stream));  // <- here
  const Event after(stream);
  ok(cudaEventSynchronize(fixed ? after : before));
  FILE* file = std::tmpfile();
  if (std::fwrite(result, sizeof(float), kLarge, file) != kLarge) std::exit(4);
  std::fclose(file);
  ok(cudaStreamSynchronize(stream));
}

// expect: async-race
SCENARIO(pinned_source_is_freed) {
  const Stream stream;
  const Array device;
  {
    const Pinned source;
    ok(cudaMemcpyAsync(device, source, kBytes, kUp, stream));  // <- here
    if (fixed) ok(cudaStreamSynchronize(stream));
  }
  require_all(device, 1);
}

// expect: clean
SCENARIO(every_way_to_wait_counts) {
  const Stream stream, other;
  const Array device;
  const Pinned staging;
  cudaStream_t blocking = nullptr;
  ok(cudaStreamCreate(&blocking));
  const auto round = [&](cudaStream_t on, auto wait) {
    ok(cudaMemcpyAsync(device, staging, kBytes, kUp, on));
    wait();
    staging[0] += 1;
    ok(cudaMemcpyAsync(staging, device, kBytes, kDown, on));
    wait();
    staging[1] += staging[0];
  };
  float value = 0;
  round(stream, [&] { ok(cudaDeviceSynchronize()); });
  round(stream, [&] {
    while (cudaStreamQuery(stream) == cudaErrorNotReady) continue;
  });
  round(stream, [&] {
    for (const Event done(stream); cudaEventQuery(done) == cudaErrorNotReady;) continue;
  });
  round(stream, [&] {
    ok(cudaStreamWaitEvent(other, Event(stream)));
    ok(cudaStreamSynchronize(other));
  });
  round(stream, [&] { ok(cudaMemcpyAsync(&value, device, sizeof value, kDown, stream)); });
  round(blocking, [&] { ok(cudaMemcpy(&value, device, sizeof value, kDown)); });
  round(stream, [&] { Array{}; });
  round(stream, [&] {
    std::atomic<bool> done = false;
    ok(cudaLaunchHostFunc(
        stream, [](void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; }, &done));
    while (!done) continue;
  });
  ok(cudaDeviceSynchronize());
  ok(cudaStreamDestroy(blocking));
}

// expect: clean
SCENARIO(pageable_source_is_reused_and_pinned_one_is_relayed) {
  const Stream stream;
  const Array first, second;
  const Pinned relay;
  std::vector<float> pageable(kCount, 3);
  ok(cudaMemcpyAsync(first, pageable.data(), kBytes, kUp, stream));
  std::fill(pageable.begin(), pageable.end(), 4);
  ok(cudaMemcpyAsync(relay, first, kBytes, kDown, stream));
  ok(cudaMemcpyAsync(second, relay, kBytes, kUp, stream));
  require_all(second, 3);
}

// expect: async-race
SCENARIO(memory_is_freed_in_one_stream_while_another_reads_it) {
  const Stream home, side;
  const Array out;
  float* data = nullptr;
  ok(cudaMallocAsync(&data, kBytes, home));
  fill<<<kBlocks, kThreads, 0, home>>>(data, 1, kCount);
  ok(cudaStreamWaitEvent(side, Event(home)));
  add_one<<<kBlocks, kThreads, 0, side>>>(out, data, kCount);  // <- here
  if (fixed) ok(cudaStreamWaitEvent(home, Event(side)));
  ok(cudaFreeAsync(data, home));
  require_all(out, 2);
}

// expect: clean
SCENARIO(new_block_is_first_written_on_another_stream) {
  const Stream home, side;
  const Array pool, busy(1 << 26);
  for (int step = 0; step < 3; ++step) {
    for (int i = 0; i < 20; ++i) ok(cudaMemsetAsync(busy, 0, sizeof(float) << 26, home));
    gpucheck_block_allocated(pool, kBytes, home);
    fill<<<kBlocks, kThreads, 0, side>>>(pool, 5, kCount);
    require_all(pool, 5);
    gpucheck_block_freed(pool, home);
  }
}

// expect: use-after-free
SCENARIO(graph_copies_from_a_freed_host_buffer) {
  const Stream stream;
  const Array device;
  std::vector<float> source(kCount, 1);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  ok(cudaMemcpyAsync(device, source.data(), kBytes, kUp, stream));
  ok(cudaStreamEndCapture(stream, &graph));
  if (!fixed) source = std::vector<float>();
  ok(cudaGraphInstantiate(&exec, graph));
  ok(cudaGraphLaunch(exec, stream));  // <- here
  require_all(device, 1);
  ok(cudaGraphExecDestroy(exec));
  ok(cudaGraphDestroy(graph));
}
