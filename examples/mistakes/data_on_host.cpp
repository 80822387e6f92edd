// The model is on the device, and the data is still on the host. The library refuses before anything runs.
// expect:
// says: but the data set is on the host. Move it first with to(model.stream())
#include <gpucheck/nn.hpp>

#include "mistake.hpp"

using namespace gpucheck;

void train(bool fixed) {
  nn::Sequential model({2}, Stream());
  model.add(nn::Dense(2, 8)).add(nn::Tanh()).add(nn::Dense(8, 2));

  nn::Dataset data(nn::Tensor::on_host<float>({4, 2}, {0, 0, 0, 1, 1, 0, 1, 1}),
                   nn::Tensor::on_host<int32_t>({4}, {0, 1, 1, 0}));
  if (fixed) data = data.to(model.stream());

  nn::Trainer trainer(model, nn::SoftmaxCrossEntropy(), nn::Adam{0.05}, data);  // <- here
  for (int step = 0; step < 100; ++step) trainer.step();
  std::printf("mean loss on exclusive or: %.4f\n", trainer.epoch().loss);
}

int main(int argc, char** argv) { return run_mistake(argc, argv, train); }
