// expect: uninit-read
// A product adds into a matrix that nothing cleared.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  const auto a = upload(std::vector<float>(64, 1), stream);
  auto c = fixed ? Buffer<float>::zeros(64, stream) : Buffer<float>::uninitialized(64, stream);
  gemm(matrix(c, 8, 8), matrix(a, 8, 8), matrix(a, 8, 8), stream, 1, 1);  // <- here
}
