// Trains any model of [1, 28, 28] images on Fashion-MNIST or MNIST.
#pragma once

#include <gpucheck/nn.hpp>

// The whole of main(), for a model whose layers `build` adds.
int train_image_classifier(int argc, char** argv, size_t default_epochs, void (*build)(gpucheck::nn::Sequential&));
