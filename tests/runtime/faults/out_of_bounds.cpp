// expect: out-of-bounds
// A kernel runs for one index too many.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  auto values = Buffer<float>::uninitialized(100, stream);
  const auto kernel = [](size_t i, float* x) { x[i] = 1; };
  launch("ones", stream, fixed ? 100 : 101, kernel, writes(values));  // <- here
}
