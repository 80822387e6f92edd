// A 784-32-10 perceptron. The training loop is in common/image_classifier.cpp.
#include "common/image_classifier.hpp"

using namespace gpucheck::nn;

void build_mlp(Sequential& model) {
  model.add(Flatten());
  model.add(Dense(784, 32)).add(ReLU());
  model.add(Dense(32, 10));
}

int main(int argc, char** argv) { return train_image_classifier(argc, argv, /*default_epochs=*/15, build_mlp); }
