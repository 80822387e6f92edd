// A result is downloaded in the background, and read before the download has been waited for.
// expect: async-race
#include <gpucheck/runtime.hpp>

#include "mistake.hpp"

using namespace gpucheck;

void report_loss(bool fixed) {
  const Stream stream;
  auto loss = Buffer<float>::uninitialized(1, stream);
  fill(loss, 0.25F, stream);
  PinnedArray<float> on_host(1, stream.device());

  start_download(on_host, loss, stream);  // <- here
  if (fixed) stream.synchronize();
  std::printf("loss: %g\n", on_host.span().front());
  stream.synchronize();
}

int main(int argc, char** argv) { return run_mistake(argc, argv, report_loss); }
