// A small GPT that learns a text file. The training and the sampling are in common/text_model.cpp.
#include "common/text_model.hpp"

using namespace gpucheck::nn;

void build_gpt(Sequential& model, const TextModelSize& size) {
  constexpr size_t kHeads = 4;
  const size_t width = size.width;
  model.add(Embedding(size.characters, width)).add(PositionEmbedding());
  for (size_t layer = 0; layer < size.layers; ++layer) {
    model.add(Residual(LayerNorm(width), CausalSelfAttention(width, kHeads), Dropout(0.1F)));
    model.add(Residual(LayerNorm(width), Dense(width, 4 * width), GELU(), Dense(4 * width, width), Dropout(0.1F)));
  }
  model.add(LayerNorm(width)).add(Dense(width, size.characters));
}

int main(int argc, char** argv) { return learn_text(argc, argv, {.width = 128, .layers = 4}, build_gpt); }
