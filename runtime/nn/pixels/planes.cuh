// Between planes of floats and pixels of bf16.
#pragma once

#include "pixels/unit.cuh"

namespace gpucheck::nn::pixels {

// A thread moves one piece. Its neighbours have the same channels of the next pixels.
struct PieceOfPlanes {
  Divisor plane, pieces;
  int channels;

  PieceOfPlanes(size_t floats, int channel_count, size_t batch)
      : plane(static_cast<int>(floats / batch / channel_count)),
        pieces(pieces_in(channel_count)),
        channels(channel_count) {}

  struct Place {
    int in_planes, in_pixels;
    int channels_left;
  };
  GPUCHECK_KERNEL Place place_of(size_t index) const {
    const auto [strip, pixel] = plane.divide(static_cast<int>(index));
    const auto [sample, piece] = pieces.divide(strip);
    return {(sample * channels + piece * kPiece) * plane.value + pixel,
            ((sample * plane.value + pixel) * pieces.value + piece) * kPiece, channels - piece * kPiece};
  }
};

struct FromPlanes : PieceOfPlanes {
  GPUCHECK_KERNEL void operator()(size_t index, Bf16* to, const float* planes) const {
    const Place at = place_of(index);
    Pack<kPiece> piece;
    for (int j = 0; j < kPiece; ++j) piece[j] = j < at.channels_left ? planes[at.in_planes + j * plane.value] : 0;
    piece.store(to + at.in_pixels);
  }
};

struct ToPlanes : PieceOfPlanes {
  GPUCHECK_KERNEL void operator()(size_t index, float* planes, const Bf16* from) const {
    const Place at = place_of(index);
    const auto piece = Pack<kPiece>::at(from + at.in_pixels);
    for (int j = 0; j < kPiece; ++j) {
      if (j < at.channels_left) planes[at.in_planes + j * plane.value] = piece[j];
    }
  }
};

void from_planes(View<Bf16> to, In planes, int channels, const Pass& pass) {
  ops::launch_each("from_planes", pass.stream, to.size() / kPiece, FromPlanes{{planes.size(), channels, pass.batch}},
                   writes(to), reads(planes));
}

void to_planes(Out planes, View<const Bf16> from, int channels, const Pass& pass) {
  ops::launch_each("to_planes", pass.stream, from.size() / kPiece, ToPlanes{{planes.size(), channels, pass.batch}},
                   writes(planes), reads(from));
}

}  // namespace gpucheck::nn::pixels
