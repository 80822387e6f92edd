// A mask that depends only on the seed, the step and the index, so it need not be stored.
#pragma once

#include "core/random.hpp"
#include "ops/team.cuh"

namespace gpucheck::nn::ops {

struct Drop {
  float rate;
  uint64_t seed;
  GPUCHECK_KERNEL void operator()(size_t i, float* y, const float* x, const int64_t* step) const {
    const bool kept = detail::random_unit(detail::random_bits(seed, static_cast<uint64_t>(*step)), i) >= rate;
    y[i] = x[i] * (kept ? 1 / (1 - rate) : 0);
  }
};

void dropout(Out output, In input, float rate, const Pass& pass) {
  launch("dropout", pass.stream, output.size(), Drop{rate, pass.seed}, writes(output), reads(input), reads(pass.step));
}

}  // namespace gpucheck::nn::ops
