// Rounds the weights, and puts them in the order in which each pass sums over them.
#pragma once

#include "pixels/jobs.cuh"

namespace gpucheck::nn::pixels {

// A thread writes one piece in each order.
struct PackWeights : Needs<80, 128> {
  Bf16* packed;
  const float* weight;
  int channels, filters;
  Divisor taps, channel_pieces, filter_pieces;

  GPUCHECK_KERNEL int pieces() const { return filters * taps.value * channel_pieces.value; }

  __device__ float weight_at(int filter, int channel, int tap) const {
    return channel < channels ? weight[(filter * channels + channel) * taps.value + tap] : 0;
  }

  __device__ void operator()(int block) const {
    const int index = block * kMostThreads + static_cast<int>(threadIdx.x);
    if (index >= pieces()) return;
    const auto [strip, tap] = taps.divide(index);
    const auto [filter, channel_piece] = channel_pieces.divide(strip);
    const auto [channel, filter_piece] = filter_pieces.divide(strip);
    Pack<kPiece> forward, backward;
    for (int j = 0; j < kPiece; ++j) {
      forward[j] = weight_at(filter, channel_piece * kPiece + j, tap);
      backward[j] = weight_at(filter_piece * kPiece + j, channel, tap);
    }
    forward.store(packed + ((filter * taps.value + tap) * channel_pieces.value + channel_piece) * kPiece);
    backward.store(packed + (pieces() + (channel * taps.value + tap) * filter_pieces.value + filter_piece) * kPiece);
  }
};

void pack_weights(std::span<const Unit> units, const Stream& stream) {
  for_each_launch(units, [&](std::span<const Unit> some) {
    Jobs<PackWeights> jobs;
    for (const Unit& unit : some) {
      const auto& [window, filters] = unit.shape;
      const PackWeights job{{},
                            jobs.declare(writes(as_bf16(unit.rooms.packed_weights))),
                            jobs.declare(reads(unit.weight->value.view<float>())),
                            window.channels,
                            filters,
                            Divisor(window.size * window.size),
                            Divisor(pieces_in(window.channels)),
                            Divisor(pieces_in(filters))};
      jobs.add(job, divide_up(job.pieces(), PackWeights::kMostThreads));
    }
    jobs.launch("pack_weights", stream);
  });
}

}  // namespace gpucheck::nn::pixels
