// A ranking loop waits for the device after every line, in the belief that the next would otherwise start too early.
// expect: redundant-sync
#include <gpucheck/runtime.hpp>

#include "mistake.hpp"

using namespace gpucheck;

void rank(bool fixed) {
  constexpr size_t kDocuments = 32;
  constexpr size_t kFeatures = 8;
  const Stream stream;
  std::vector<float> values(kDocuments * kFeatures);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 7 % 11) / 11;
  const auto stored_features = upload(values, stream);
  const auto features = matrix(stored_features, kDocuments, kFeatures);
  const auto relevance = upload(std::vector<float>(kDocuments, 1), stream);
  auto weights = Buffer<float>::zeros(kFeatures, stream);
  auto errors = Buffer<float>::uninitialized(kDocuments, stream);

  for (int step = 0; step < 2000; ++step) {
    copy(errors, relevance, stream);
    gemm(matrix(errors, kDocuments, 1), features, matrix(weights, kFeatures, 1), stream, 1, -1);
    if (!fixed) stream.synchronize();  // <- here
    gemm(matrix(weights, kFeatures, 1), features.transposed(), matrix(errors, kDocuments, 1), stream, -0.01F, 1);
    if (!fixed) stream.synchronize();  // <- here
  }
  std::printf("first weight: %g\n", download(weights, stream).front());
}

int main(int argc, char** argv) { return run_mistake(argc, argv, rank); }
