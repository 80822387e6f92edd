// Sums of two arrays.
#pragma once

#include "ops/team.cuh"

namespace gpucheck::nn::ops {

struct Add {
  size_t terms;
  GPUCHECK_KERNEL void operator()(size_t i, float* sum, const float* values, const float* term) const {
    sum[i] = values[i] + term[i < terms ? i : i % terms];
  }
};

struct AddTo {
  GPUCHECK_KERNEL void operator()(size_t i, float* sum, const float* term) const { sum[i] += term[i]; }
};

void add(Out sum, In values, In term, const Stream& stream) {
  launch("add", stream, sum.size(), Add{term.size()}, writes(sum), reads(values), reads(term));
}

void add_to(Out sum, In term, const Stream& stream) {
  launch("add_to", stream, sum.size(), AddTo{}, updates(sum), reads(term));
}

}  // namespace gpucheck::nn::ops
