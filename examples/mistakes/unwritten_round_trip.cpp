// A host array that nothing wrote goes to the device and comes back, looking like a result.
// expect: uninit-upload uninit-download
#include <algorithm>

#include <gpucheck/runtime.hpp>

#include "mistake.hpp"

using namespace gpucheck;

void round_trip(bool fixed) {
  constexpr size_t kCount = 1024;
  const Stream stream;
  const auto host = std::make_unique_for_overwrite<float[]>(kCount);  // NOLINT(modernize-avoid-c-arrays)
  if (fixed) std::fill_n(host.get(), kCount, 1.0F);

  auto values = Buffer<float>::uninitialized(kCount, stream);
  upload(values, {host.get(), kCount}, stream);                // <- here
  const std::vector<float> result = download(values, stream);  // <- here
  std::printf("last value: %g\n", result.back());
}

int main(int argc, char** argv) { return run_mistake(argc, argv, round_trip); }
