// expect: uninit-download
// Half of a buffer is written, and all of it is downloaded.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  auto values = Buffer<float>::uninitialized(1024, stream);
  fill(values.first(fixed ? 1024 : 512), 1.0F, stream);
  download(values, stream);  // <- here
}
