// expect: leak
// Untyped memory is never freed.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  void* const block = allocate_memory(256, sizeof(float), stream);  // <- here
  if (fixed) free_memory(stream.device(), block);
}
