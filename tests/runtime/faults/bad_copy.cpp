// expect: bad-copy
// A view that counts bytes as elements lets an upload overrun its buffer.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  auto values = Buffer<float>::uninitialized(256, stream);
  const View<float> target(stream.device(), values.data(), fixed ? values.size() : values.size_bytes());
  upload(target, std::vector<float>(target.size(), 1), stream);  // <- here
}
