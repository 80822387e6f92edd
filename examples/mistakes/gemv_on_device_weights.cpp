// Weights on the device are handed to OpenBLAS, which runs on the host. Alone, this is a bare segmentation fault.
// expect: host-access
// says: dense1.weight
#include <cblas.h>

#include <gpucheck/nn.hpp>

#include "mistake.hpp"

using namespace gpucheck;

void score_on_host(bool fixed) {
  nn::Sequential model({16}, Stream());
  model.add(nn::Dense(16, 4));

  const nn::Tensor& weight = model.parameter("dense1.weight").value;
  const std::vector<float> downloaded = weight.values<float>();
  const float* const matrix = fixed ? downloaded.data() : weight.view<float>().data();

  const std::vector<float> x(16, 1);
  std::vector<float> y(4);
  cblas_sgemv(CblasRowMajor, CblasNoTrans, 4, 16, 1, matrix, 16, x.data(), 1, 0, y.data(), 1);  // <- here
  std::printf("first score: %.4f\n", y[0]);
}

int main(int argc, char** argv) { return run_mistake(argc, argv, score_on_host); }
