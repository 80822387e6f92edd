// How the kernels lay out a unit's rooms.
#pragma once

#include "ops/divisor.cuh"
#include "pixels/pixels.hpp"
#include "tiles/mma.cuh"

namespace gpucheck::nn::pixels {

namespace ptx = ops::ptx;
using ops::divide_up;
using ops::Divisor;
using ops::Needs;
using ops::Pack;

// Rows of a number for each channel. An output is product * gain + shift.
enum Factor { kGain, kShift, kMean, kScale, kFactors };
// A product's gradient is the output's * gain + product * slope + offset.
enum Correction { kSlope, kOffset, kCorrections };

// [filters, taps, channels]
inline View<Bf16> forward_weights(const Unit& unit) {
  return as_bf16(unit.rooms.packed_weights).first(unit.rooms.packed_weights.size());
}

// [channels, taps, filters]
inline View<Bf16> backward_weights(const Unit& unit) {
  const size_t count = unit.rooms.packed_weights.size();
  return as_bf16(unit.rooms.packed_weights).subview(count, count);
}

// [filters, blocks, two sums]
inline Out channel_shares(const Unit& unit, size_t blocks) {
  return unit.rooms.channel_shares.first(2 * blocks * unit.shape.filters);
}

}  // namespace gpucheck::nn::pixels
