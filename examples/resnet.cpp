// A residual net with BatchNorm. The training loop is in common/image_classifier.cpp.
#include <gpucheck/nn/deep.hpp>

#include "common/image_classifier.hpp"

using namespace gpucheck::nn;

// With more channels than it is given, it also halves the height and the width.
Residual block(size_t in, size_t out) {
  const size_t stride = in == out ? 1 : 2;
  Residual layers(Conv2d(in, out, 3, stride, 1), BatchNorm(out), ReLU(), Conv2d(out, out, 3, 1, 1), BatchNorm(out));
  if (in == out) return layers;
  return std::move(layers).shortcut(Conv2d(in, out, 1, stride), BatchNorm(out));
}

void build_resnet(Sequential& model) {
  model.add(Conv2d(1, 32, 3, 1, 1)).add(BatchNorm(32)).add(ReLU());
  model.add(block(32, 32)).add(ReLU());
  model.add(block(32, 64)).add(ReLU());
  model.add(block(64, 128)).add(ReLU());
  model.add(AvgPool2d(7)).add(Flatten()).add(Dense(128, 10));
}

int main(int argc, char** argv) {
  return train_image_classifier(argc, argv, /*default_epochs=*/12, build_resnet,
                                {.learning_rate = 0.003, .weight_decay = 0.05, .scheduled = true});
}
