// expect: host-access
// The host reads a result through its device pointer.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  const auto values = Buffer<int>::zeros(16, stream);
  if (fixed) return download(values, stream)[3];
  return values.data()[3];  // <- here
}
