// The host's side: the CPU touching device memory, calls that fail, and the ways in which a process ends.
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "arrays.cuh"

namespace {

// Too large for a stream's buffer, so that it goes straight to the system call.
constexpr size_t kLarge = 1 << 18;
constexpr size_t kLargeBytes = kLarge * sizeof(float);

// Ones, which only the fixed twin keeps on the host.
struct Misplaced {
  float* data() { return fixed ? host.data() : device.get(); }

  std::vector<float> host = std::vector<float>(kLarge, 1);
  Array device{host};
};

void read_unwritten_unless_fixed() {
  const Array total = ones_if_fixed();
  add_one<<<kBlocks, kThreads>>>(total, total, kCount);
  require_all(total, 2);
}

}  // namespace

// expect: host-access
// status: 139
SCENARIO(loop_reads_device_memory) {
  Misplaced values;
  float total = 0;
  for (int i = 0; i < kCount; ++i) total += values.data()[i];  // <- here
  require(total == kCount);
}

// expect: host-access
// status: 139
SCENARIO(memcpy_writes_device_memory) {
  Misplaced values;
  const std::vector<float> twos(kLarge, 2);
  std::memcpy(values.data(), twos.data(), twos.size() * sizeof(float));  // <- here
  require(values.host == twos);
}

// expect: host-access
// status: 42
SCENARIO(own_fault_handler_still_runs) {
  Misplaced values;
  std::signal(SIGSEGV, [](int) { _exit(42); });
  values.data()[0] = 2;  // <- here
  require(values.host[0] == 2);
}

// expect: host-access
SCENARIO(files_are_given_device_memory) {
  Misplaced values;
  std::string path = std::filesystem::temp_directory_path() / "gpucheck-scenario-XXXXXX";
  const int descriptor = mkstemp(path.data());
  FILE* file = std::fopen(path.c_str(), "w");
  std::ofstream stream(path, std::ios::binary);
  unlink(path.c_str());

  char* bytes = reinterpret_cast<char*>(values.data());
  require(std::fwrite(bytes, 1, kLargeBytes, file) == kLargeBytes);  // <- here
  require(stream.write(bytes, kLargeBytes).good());                  // <- here
  require(write(descriptor, bytes, kBytes) == kBytes);               // <- here
  require(write(descriptor, values.host.data(), kBytes) == kBytes);
  require(pread(descriptor, bytes, kBytes, 0) == kBytes);  // <- here
  std::fclose(file);
  close(descriptor);
}

// expect: cuda-error
SCENARIO(failed_allocation_goes_unnoticed) {
  float* data = nullptr;
  cudaMalloc(&data, fixed ? kBytes : size_t{1} << 44);  // <- here
  const Array allocated_afterwards;
  fill<<<kBlocks, kThreads>>>(data, 1, kCount);
  require_all(data, 1);
  ok(cudaFree(data));
}

// expect: cuda-error
SCENARIO(too_much_shared_memory) {
  const Array data = ones();
  add_one<<<kBlocks, kThreads, fixed ? 1024 : 100 << 10>>>(data, data, kCount);  // <- here
  require(download(data.get(), kCount).back() == 2);
}

__global__ void assert_positive(const float* values) { assert(values[threadIdx.x] > 0); }

// expect: cuda-error
SCENARIO(device_assert) {
  const Array values(std::vector<float>(32, fixed ? 1 : -1));
  assert_positive<<<1, 32>>>(values);  // <- here
  require_all(values, 1, 32);
}

// expect: clean
SCENARIO(probes_for_limits) {
  float* data = nullptr;
  require(cudaMalloc(&data, size_t{1} << 44) == cudaErrorMemoryAllocation);
  cudaGetLastError();
  ok(cudaMalloc(&data, kBytes));

  int threads = 4096;
  do {
    threads /= 2;
    fill<<<kBlocks, threads>>>(data, threads, kCount);
  } while (cudaGetLastError() != cudaSuccess && threads > 32);
  require_all(data, 1024);

  cudaPointerAttributes attributes{};
  ok(cudaPointerGetAttributes(&attributes, &threads));
  require(attributes.type == cudaMemoryTypeUnregistered);
  ok(cudaFree(data));
}

// expect: uninit-read
// status: 134
SCENARIO(finding_survives_abort) {
  read_unwritten_unless_fixed();  // <- here
  if (!fixed) std::abort();
}

// expect: uninit-read
// status: 7
SCENARIO(finding_survives_immediate_exit) {
  read_unwritten_unless_fixed();  // <- here
  _exit(fixed ? 0 : 7);
}

// expect: uninit-read
// status: 137
SCENARIO(finding_survives_sigkill) {
  read_unwritten_unless_fixed();  // <- here
  if (!fixed) std::raise(SIGKILL);
}

// expect: uninit-read
SCENARIO(fault_in_a_child_process) {
  const pid_t child = fork();
  if (child == 0) {
    read_unwritten_unless_fixed();  // <- here
    return;
  }
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0);
}

// expect: clean
SCENARIO(another_process_writes_through_ipc) {
  int ends[2];
  require(pipe(ends) == 0);
  cudaIpcMemHandle_t handle{};
  // CUDA cannot be used in a child that was forked after it started.
  const pid_t child = fork();
  close(ends[child == 0 ? 1 : 0]);
  if (child == 0) {
    void* imported = nullptr;
    require(read(ends[0], &handle, sizeof handle) == sizeof handle);
    ok(cudaIpcOpenMemHandle(&imported, handle, cudaIpcMemLazyEnablePeerAccess));
    fill<<<kBlocks, kThreads>>>(static_cast<float*>(imported), 1, kCount);
    require_all(static_cast<float*>(imported), 1);
    ok(cudaIpcCloseMemHandle(imported));
    return;
  }
  const Array exported;
  ok(cudaIpcGetMemHandle(&handle, exported));
  require(write(ends[1], &handle, sizeof handle) == sizeof handle);
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0);
  add_one<<<kBlocks, kThreads>>>(exported, exported, kCount);
  require_all(exported, 2);
}
