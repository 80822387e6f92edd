// Trains any model of [1, 28, 28] images on Fashion-MNIST or MNIST.
#pragma once

#include <gpucheck/nn.hpp>

struct Recipe {
  double learning_rate = 0.001;
  double weight_decay = 0;
  bool scheduled = false;  // The rate warms up, then falls to 0 by the last epoch's end.
};

// The whole of main(), for a model whose layers `build` adds.
int train_image_classifier(int argc, char** argv, size_t default_epochs, void (*build)(gpucheck::nn::Sequential&),
                           Recipe recipe = {});
