#include "gpu.hpp"

#include <array>

#ifdef GPUCHECK_PROBE_FATBIN
#include "backend/cuda/embedded.hpp"
GPUCHECK_EMBED(gpucheck_probe_image, GPUCHECK_PROBE_FATBIN);
static const void* kernel_image() { return gpucheck_probe_image; }
#else
static const void* kernel_image() { return nullptr; }
#endif

namespace gpucheck::probe {

Gpu::Gpu() {
  int device = 0;
  void* context = nullptr;
  driver.call("cuInit", 0U);
  driver.call("cuDeviceGet", &device, 0);
  driver.call("cuDevicePrimaryCtxRetain", &context, device);
  driver.call("cuCtxSetCurrent", context);
}

DeviceAddress Gpu::allocate(size_t bytes) const {
  DeviceAddress address = 0;
  driver.call("cuMemAlloc_v2", &address, bytes);
  return address;
}

DeviceAddress Gpu::upload(const std::vector<float>& values) const {
  const DeviceAddress address = allocate(values.size() * sizeof(float));
  driver.call("cuMemcpyHtoD_v2", address, values.data(), values.size() * sizeof(float));
  return address;
}

std::vector<float> Gpu::download(DeviceAddress from, size_t count) const {
  std::vector<float> values(count);
  driver.call("cuMemcpyDtoH_v2", values.data(), from, count * sizeof(float));
  return values;
}

bool Gpu::has_kernel() { return kernel_image() != nullptr; }

void Gpu::multiply(DeviceAddress c, DeviceAddress a, DeviceAddress b) const {
  void* module = nullptr;
  void* kernel = nullptr;
  driver.call("cuModuleLoadData", &module, kernel_image());
  driver.call("cuModuleGetFunction", &kernel, module, "multiply");
  int side = kSide;
  std::array<void*, 4> arguments{&c, &a, &b, &side};
  driver.call("cuLaunchKernel", kernel, unsigned{kSide}, 1U, 1U, unsigned{kSide}, 1U, 1U, 0U, nullptr, arguments.data(),
              nullptr);
  driver.call("cuCtxSynchronize");
}

}  // namespace gpucheck::probe
