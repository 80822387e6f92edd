// Teaches any model of sequences to predict the next character of a text file, and then lets it write.
#pragma once

#include <gpucheck/nn/deep.hpp>

struct TextModelSize {
  size_t characters;  // the different ones in the file
  size_t width;
  size_t layers;
};

using BuildTextModel = void (*)(gpucheck::nn::Sequential&, const TextModelSize&);

// The whole of main(). `build` adds layers that take [steps] ids to [steps, characters] scores, and never look ahead.
int learn_text(int argc, char** argv, TextModelSize default_size, BuildTextModel build);
