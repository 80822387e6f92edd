#include <gpucheck/runtime.hpp>

int main() {
  const gpucheck::Stream stream(gpucheck::Device::cpu());
  auto values = gpucheck::Buffer<float>::uninitialized(64, stream);
  const auto twice = [] GPUCHECK_KERNEL(size_t i, float* x) { x[i] *= 2; };
  launch("twice", stream, values.size(), twice, updates(values));  // <- here
}
