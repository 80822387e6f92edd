// An LSTM that learns a text file. The training and the sampling are in common/text_model.cpp.
#include "common/text_model.hpp"

using namespace gpucheck::nn;

void build_lstm(Sequential& model, const TextModelSize& size) {
  model.add(Embedding(size.characters, size.width));
  model.add(LSTM(size.width, size.width, {.layers = size.layers}));
  model.add(Dropout(0.1F)).add(Dense(size.width, size.characters));
}

int main(int argc, char** argv) { return learn_text(argc, argv, {.width = 256, .layers = 2}, build_lstm); }
