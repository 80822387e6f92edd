// expect: host-pointer
// A kernel is handed a host vector.
#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** /*argv*/) {
  const bool fixed = argc > 1;
  const Stream stream(Device::cpu());
  std::vector<float> host(256, 1);
  auto uploaded = upload(host, stream);
  const View<float> values = fixed ? uploaded.view() : View<float>(stream.device(), host.data(), host.size());
  const auto kernel = [](size_t i, float* x) { x[i] *= 2; };
  launch("double", stream, values.size(), kernel, updates(values));  // <- here
}
