// expect: uninit-upload
// Half of a host array is written, and all of it is uploaded.
#include <gpucheck/runtime.hpp>

#include <algorithm>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  auto values = Buffer<float>::uninitialized(1024, stream);
  const auto host = std::make_unique_for_overwrite<float[]>(1024);  // NOLINT(modernize-avoid-c-arrays)
  std::fill_n(host.get(), fixed ? 1024 : 512, 1.0F);
  upload(values, {host.get(), 1024}, stream);  // <- here
}
