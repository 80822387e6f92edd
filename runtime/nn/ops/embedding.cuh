// Looks up a row of a table for each id. The model has checked that none is too large.
#pragma once

#include "ops/team.cuh"

namespace gpucheck::nn::ops {

struct Embed {
  size_t width;
  GPUCHECK_KERNEL void operator()(size_t position, float* __restrict__ output, const int32_t* ids,
                                  const float* table) const {
    const int32_t id = ids[position];
    for (size_t j = Team::rank(); j < width; j += Team::size()) {
      output[position * width + j] = id < 0 ? 0 : table[static_cast<size_t>(id) * width + j];
    }
  }
};

// A team owns a band of the table's rows, and each member some columns, so there are no atomics and the result repeats.
struct EmbedBackward {
  size_t positions, vocabulary, width, band;
  GPUCHECK_KERNEL void operator()(size_t index, float* __restrict__ table, const float* dy, const int32_t* ids) const {
    const size_t first = index * band;
    const size_t end = first + band < vocabulary ? first + band : vocabulary;
    for (size_t row = first; row < end; ++row) {
      for (size_t j = Team::rank(); j < width; j += Team::size()) table[row * width + j] = 0;
    }
    for (size_t position = 0; position < positions; ++position) {
      const auto row = static_cast<size_t>(ids[position]);  // Padding lands far beyond the end.
      if (row < first || row >= end) continue;
      for (size_t j = Team::rank(); j < width; j += Team::size()) table[row * width + j] += dy[position * width + j];
    }
  }
};

void embed(Out output, Ints ids, In table, const Stream& stream) {
  const size_t width = output.size() / ids.size();
  launch_teams("embed", stream, ids.size(), width, Embed{width}, writes(output), reads(ids), reads(table));
}

void embed_backward(Out table_gradient, In output_gradient, Ints ids, const Stream& stream) {
  constexpr size_t kMostBands = 256;  // Each reads all the ids.
  const size_t width = output_gradient.size() / ids.size();
  const size_t vocabulary = table_gradient.size() / width;
  const size_t band = (vocabulary + kMostBands - 1) / kMostBands;
  launch_teams("embed_backward", stream, (vocabulary + band - 1) / band, width,
               EmbedBackward{ids.size(), vocabulary, width, band}, writes(table_gradient), reads(output_gradient),
               reads(ids));
}

}  // namespace gpucheck::nn::ops
