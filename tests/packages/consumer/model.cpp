#include <gpucheck/nn.hpp>

int main() {
  using namespace gpucheck;
  nn::Sequential model({8}, Stream(Device::cpu()));
  model.add(nn::Dense(8, 2));
  const auto inputs = nn::Tensor::uninitialized({4, 8}, nn::ElementType::float32, model.stream());
  model.predict(inputs);  // <- here
}
