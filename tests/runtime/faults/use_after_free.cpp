// expect: use-after-free
// A graph is replayed after its buffer was replaced.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  auto values = Buffer<float>::zeros(256, stream);
  const Graph graph(stream, [&] {
    launch(
        "ones", stream, 256, [](size_t i, float* x) { x[i] = 1; }, writes(values));
  });
  if (!fixed) values = Buffer<float>::zeros(256, stream);
  graph.replay();  // <- here
}
