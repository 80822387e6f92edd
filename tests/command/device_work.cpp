// Work on the CPU device, for Python programs that the real engine checks.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

namespace {

Buffer<float> make_scratch(const Stream& stream) { return Buffer<float>::uninitialized(1024, stream); }

}  // namespace

// Writes the first `count` of 1,024 values, and returns the last.
extern "C" float last_value(int count) {
  const Stream stream(Device::cpu());
  auto values = make_scratch(stream);
  fill(values.first(count), 1.0F, stream);
  return download(values, stream).back();
}

// Adds into memory that nothing wrote.
extern "C" void accumulate() {
  const Stream stream(Device::cpu());
  const auto ones = upload(std::vector<float>(1024, 1), stream);
  auto sums = make_scratch(stream);
  gemm(matrix(sums, 32, 32), matrix(ones, 32, 32), matrix(ones, 32, 32), stream, 1, 1);
}
