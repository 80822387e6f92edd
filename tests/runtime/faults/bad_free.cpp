// expect: bad-free
// Untyped memory is freed twice.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  void* const block = allocate_memory(256, sizeof(float), stream);
  if (!fixed) free_memory(stream.device(), block);
  free_memory(stream.device(), block);  // <- here
}
