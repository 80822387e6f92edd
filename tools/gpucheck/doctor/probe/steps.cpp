#include "steps.hpp"

#include <gpucheck/gpucheck.h>

#include <numeric>
#include <optional>

#include "gpu.hpp"

namespace gpucheck::probe {
namespace {

constexpr size_t kElements = size_t{kSide} * kSide;

// Small whole numbers, so that the product is exact in any order and at any precision that cuBLAS may choose.
std::vector<float> pattern(size_t period) {
  std::vector<float> values(kElements);
  for (size_t i = 0; i < kElements; ++i) values[i] = static_cast<float>(i % period) - 3;
  return values;
}

template <class Multiply>
std::string compare_with_cpu(const std::string& who, Multiply multiply) {
  const Gpu gpu;
  const std::vector<float> a = pattern(7);
  const std::vector<float> b = pattern(11);
  const DeviceAddress c = gpu.upload(std::vector<float>(kElements));
  multiply(gpu, c, gpu.upload(a), gpu.upload(b));
  const std::vector<float> product = gpu.download(c, kElements);
  for (size_t i = 0; i < kElements; ++i) {
    float expected = 0;
    for (size_t k = 0; k < kSide; ++k) expected += a[i / kSide * kSide + k] * b[k * kSide + i % kSide];
    if (product[i] == expected) continue;
    throw StepFailure("element " + std::to_string(i) + " of a product by " + who + " is " + std::to_string(product[i]) +
                      ", not " + std::to_string(expected));
  }
  return "ok a product by " + who + " matches the CPU's";
}

}  // namespace

std::string round_trip() {
  const Gpu gpu;
  std::vector<float> values(1 << 20);
  std::iota(values.begin(), values.end(), 1.0F);
  const size_t bytes = values.size() * sizeof(float);
  const DeviceAddress copy = gpu.allocate(bytes);
  gpu.driver.call("cuMemcpyDtoD_v2", copy, gpu.upload(values), bytes);
  if (gpu.download(copy, values.size()) != values) throw StepFailure("bytes changed on their way to the GPU and back");
  return "ok 4 MiB went to the GPU, across it and back unchanged";
}

std::string multiply_with_kernel() {
  if (!Gpu::has_kernel()) return "skipped gpucheck was built without CUDA";
  return compare_with_cpu("a kernel", [](const Gpu& gpu, auto... matrices) { gpu.multiply(matrices...); });
}

std::string multiply_with_cublas(const char* library) {
  std::optional<Library> cublas;
  try {
    cublas.emplace(library);
  } catch (const StepFailure& absence) {
    return std::string("skipped ") + absence.what();
  }
  const auto call = [&](const char* function, auto... arguments) {
    const int status = cublas->attempt(function, arguments...);
    if (status != 0) throw StepFailure(std::string(function) + " failed with status " + std::to_string(status));
  };
  return compare_with_cpu(library, [&](const Gpu& /*gpu*/, DeviceAddress c, DeviceAddress a, DeviceAddress b) {
    void* handle = nullptr;
    const float one = 1;
    const float zero = 0;
    call("cublasCreate_v2", &handle);
    // cuBLAS is column-major, so it is asked for b times a.
    call("cublasSgemm_v2", handle, 0, 0, kSide, kSide, kSide, &one, b, kSide, a, kSide, &zero, c, kSide);
  });
}

std::string commit_faults() {
  const Gpu gpu;
  const DeviceAddress written = gpu.upload(pattern(7));
  gpu.multiply(gpu.allocate(kMatrixBytes), written, gpu.allocate(kMatrixBytes));
  std::vector<float> too_many(kElements + 1);
  gpu.driver.attempt("cuMemcpyDtoH_v2", too_many.data(), written, too_many.size() * sizeof(float));
  return "ok committed";
}

std::string commit_emulated_faults() {
  static float memory[2 * kElements];
  std::vector<float> too_many(kElements + 1);
  const int device = gpucheck_add_device("emulated device", 0);
  gpucheck_allocated(device, memory, kMatrixBytes, 0, nullptr);
  const gpucheck_operand unwritten{memory, kMatrixBytes, 1, 0, GPUCHECK_READ};
  gpucheck_launch_begin(device, "reader", &unwritten, 1, nullptr);
  gpucheck_launch_end();
  gpucheck_copying(device, too_many.data(), memory, too_many.size() * sizeof(float), GPUCHECK_DOWNLOAD, nullptr);
  gpucheck_freeing(memory, nullptr);
  return "ok committed";
}

}  // namespace gpucheck::probe
