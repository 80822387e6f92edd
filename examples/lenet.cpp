// LeNet: two convolutions and two dense layers. The training loop is in common/image_classifier.cpp.
#include "common/image_classifier.hpp"

using namespace gpucheck::nn;

void build_lenet(Sequential& model) {
  model.add(Conv2d(1, 20, 5)).add(ReLU()).add(MaxPool2d(2));
  model.add(Conv2d(20, 50, 5)).add(ReLU()).add(MaxPool2d(2));
  model.add(Flatten());
  model.add(Dense(800, 500)).add(ReLU());
  model.add(Dense(500, 10));
}

int main(int argc, char** argv) { return train_image_classifier(argc, argv, /*default_epochs=*/12, build_lenet); }
