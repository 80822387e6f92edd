// A CUDA GPU. The engine sees its allocations, copies and cuBLAS calls unaided, so only launches are declared.
#include <array>
#include <optional>
#include <vector>

#include "core/backend.hpp"
#include "core/declaration.hpp"
#include "cuda/cublas.hpp"
#include "cuda/fill.hpp"
#include "cuda/status.hpp"

namespace gpucheck::detail {

// Makes a device current, and puts back the one that the program had chosen.
class CurrentDevice {
 public:
  explicit CurrentDevice(int wanted) : wanted_(wanted) {
    cudaGetDevice(&previous_);
    if (previous_ != wanted_) cudaSetDevice(wanted_);
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (previous_ != wanted_) cudaSetDevice(previous_);
  }

 private:
  int wanted_;
  int previous_ = 0;
};

static cudaMemcpyKind kind_of(gpucheck_direction direction) {
  if (direction == GPUCHECK_UPLOAD) return cudaMemcpyHostToDevice;
  return direction == GPUCHECK_DOWNLOAD ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
}

// Not in an unnamed namespace: inlined frames would lose their full names, and reports would take them for the user's.
class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(int index) : index_(index) {
    const CurrentDevice current(index_);
    throw_if_failed(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "Stream", Location::here());
  }
  ~CudaQueue() override {
    const CurrentDevice current(index_);
    cublas_.reset();
    cudaStreamDestroy(stream_);
  }

  CUstream_st* native() const override { return stream_; }

  void* allocate(size_t bytes, Location where) override {
    const CurrentDevice current(index_);
    void* address = nullptr;
    const cudaError_t status = cudaMalloc(&address, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    throw_if_failed(status, "allocate", where);
    return address;
  }

  void copy(void* to, const void* from, size_t bytes, gpucheck_direction direction, Location where) override {
    const CurrentDevice current(index_);
    throw_if_failed(cudaMemcpyAsync(to, from, bytes, kind_of(direction), stream_), "copy", where);
  }

  void zero(void* to, size_t bytes, Location where) override {
    const CurrentDevice current(index_);
    throw_if_failed(cudaMemsetAsync(to, 0, bytes, stream_), "fill", where);
  }

  void fill(void* to, size_t count, uint64_t value, size_t element_bytes, Location where) override {
    const Operand target{Device::cuda(index_), to, count * element_bytes, Access::writes, false};
    run({"fill", where}, {&target, 1}, [&] { queue_fill(to, count, value, element_bytes, stream_); });
  }

  void run(KernelName name, std::span<const Operand> operands, std::function<void()> work) override {
    const CurrentDevice current(index_);
    const Declaration declaration(GPUCHECK_CUDA_DEVICE, name.text, operands, stream_);
    if (!declaration.accepted()) return;
    work();
    throw_if_failed(cudaGetLastError(), name.text, name.where);
  }

  void multiply(const Product& product, Location where) override {
    const CurrentDevice current(index_);
    cublas(where).multiply(product, where);
  }

  void synchronize(Location where) override { throw_if_failed(cudaStreamSynchronize(stream_), "synchronize", where); }

  void wait_for(Queue& other, Location where) override {
    const CurrentDevice current(static_cast<CudaQueue&>(other).index_);
    cudaEvent_t event = nullptr;
    throw_if_failed(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "wait_for", where);
    const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
    throw_if_failed(cudaEventRecord(event, other.native()), "wait_for", where);
    throw_if_failed(cudaStreamWaitEvent(stream_, event, 0), "wait_for", where);
  }

  std::function<void()> record(const std::function<void()>& work, Location where) override {
    const CurrentDevice current(index_);
    cublas(where);  // Its set-up allocates, which must not happen in the middle of a capture.
    throw_if_failed(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "Graph", where);
    cudaGraph_t graph = nullptr;
    try {
      work();
    } catch (...) {
      if (cudaStreamEndCapture(stream_, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      cudaGetLastError();
      throw;
    }
    throw_if_failed(cudaStreamEndCapture(stream_, &graph), "Graph", where);
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    cudaGraphExec_t executable = nullptr;
    throw_if_failed(cudaGraphInstantiate(&executable, graph, 0), "Graph", where);
    return [this, where, kept = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy)] {
      replay(kept.get(), where);
    };
  }

 private:
  void replay(cudaGraphExec_t graph, Location where) {
    const CurrentDevice current(index_);
    throw_if_failed(cudaGraphLaunch(graph, stream_), "replay of this graph", where);
  }

  Cublas& cublas(Location where) { return cublas_ ? *cublas_ : cublas_.emplace(stream_, where); }

  int index_;
  cudaStream_t stream_ = nullptr;
  std::optional<Cublas> cublas_;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int index) : index_(index) {}

  std::string model() const override {
    cudaDeviceProp properties{};
    throw_if_failed(cudaGetDeviceProperties(&properties, index_), "description", Location::here());
    return properties.name;
  }

  std::shared_ptr<Queue> make_queue() override { return std::make_shared<CudaQueue>(index_); }

  void free(void* address) noexcept override {
    const CurrentDevice current(index_);
    if (cudaFree(address) != cudaSuccess) cudaGetLastError();
  }

  void* allocate_pinned(size_t bytes) override {
    const CurrentDevice current(index_);
    void* address = nullptr;
    if (cudaHostAlloc(&address, bytes, cudaHostAllocPortable) == cudaSuccess) return address;
    cudaGetLastError();
    return nullptr;
  }

  void free_pinned(void* address) noexcept override {
    if (cudaFreeHost(address) != cudaSuccess) cudaGetLastError();
  }

  bool is_pinned(const void* address) const override {
    cudaPointerAttributes attributes{};
    return cudaPointerGetAttributes(&attributes, address) != cudaSuccess ||
           attributes.type != cudaMemoryTypeUnregistered;
  }

  size_t free_bytes() const override {
    const CurrentDevice current(index_);
    size_t free = 0;
    size_t total = 0;
    cudaMemGetInfo(&free, &total);
    return free;
  }

  void* kernel_address(const void* address) const override { return const_cast<void*>(address); }

 private:
  int index_;
};

static CudaCensus take_census() {
  int driver_version = 0;
  cudaDriverGetVersion(&driver_version);
  if (driver_version == 0) return {0, "no NVIDIA driver is installed"};
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status == cudaSuccess) return {devices, "the driver lists no device"};
  cudaGetLastError();
  return {0, cudaGetErrorString(status)};
}

const CudaCensus& cuda_census() {
  static const CudaCensus census = take_census();
  return census;
}

Backend& cuda_backend(int index) {
  static auto* const backends = [] {
    auto* all = new std::vector<CudaBackend>;
    for (int device = 0; device < cuda_census().devices; ++device) all->emplace_back(device);
    return all;
  }();
  return backends->at(static_cast<size_t>(index));
}

}  // namespace gpucheck::detail
