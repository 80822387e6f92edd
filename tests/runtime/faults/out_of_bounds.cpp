// expect: out-of-bounds
// A kernel runs for one index too many.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  auto values = Buffer<float>::uninitialized(100, stream);
  launch(
      "ones", stream, fixed ? 100 : 101, [](size_t i, float* x) { x[i] = 1; }, writes(values));  // <- here
}
