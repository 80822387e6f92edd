// expect: uninit-read
// says: `table` was read by sum
// A scatter fills every other slot, and a later kernel reads the ones between.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  auto table = Buffer<float>::uninitialized(512, stream);
  table.set_name("table");
  auto total = Buffer<float>::zeros(1, stream);
  const size_t stride = fixed ? 1 : 2;
  const auto scatter = [stride](size_t i, float* slots) { slots[i * stride] = 1; };
  launch("scatter", stream, 256, scatter, writes_some(table));
  const auto sum = [](size_t i, float* result, const float* slots) { *result += slots[i]; };
  launch("sum", stream, 256, sum, updates(total), reads(table.first(256)));  // <- here
}
