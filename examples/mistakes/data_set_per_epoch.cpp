// The data set is uploaded again for each epoch, and every copy is kept, until memory runs out.
// expect: cuda-error redundant-transfer
// says: growing as the program runs, with
// says: of duplicates
#include <cstdlib>

#include <gpucheck/runtime.hpp>

#include "mistake.hpp"

using namespace gpucheck;

void train(bool fixed) {
  constexpr size_t kSamples = 4096;
  constexpr size_t kFeatures = 1024;
  constexpr size_t kSpareBytes = size_t{256} << 20;
  setenv("GPUCHECK_CPU_MIB", "320", 1);
  const Stream stream;
  std::vector<float> samples(kSamples * kFeatures);
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = static_cast<float>(i % 251) / 251;
  const auto weights = upload(std::vector<float>(kFeatures, 0.5F), stream);
  auto scores = Buffer<float>::uninitialized(kSamples, stream);

  Buffer<char> ballast;
  std::vector<Buffer<float>> epochs;
  for (int epoch = 0; epoch < 40; ++epoch) {
    if (!fixed || epochs.empty()) epochs.push_back(upload(samples, stream));  // <- here
    gemm(matrix(scores, kSamples, 1), matrix(epochs.back(), kSamples, kFeatures), matrix(weights, kFeatures, 1),
         stream);
    // This stands for a large model, and leaves room for 16 more copies at most.
    if (epoch == 0) ballast = Buffer<char>::uninitialized(stream.device().free_bytes() - kSpareBytes, stream);
  }
  std::printf("first score: %g\n", download(scores, stream).front());
}

int main(int argc, char** argv) { return run_mistake(argc, argv, train); }
