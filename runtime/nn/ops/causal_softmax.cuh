// Softmax over each row up to the diagonal, with zeros after it. No mask of infinities is ever stored.
#pragma once

#include "ops/softmax.cuh"

namespace gpucheck::nn::ops {

// Each member reads only the elements that it writes, so both kernels can work in place.
struct CausalSoftmax {
  size_t steps;
  GPUCHECK_KERNEL void operator()(size_t row, float* scores) const {
    scores += row * steps;
    const size_t seen = row % steps + 1;
    const RowSoftmax softmax(scores, seen);
    for (size_t j = Team::rank(); j < steps; j += Team::size()) scores[j] = j < seen ? softmax.of(scores[j]) : 0;
  }
};

struct CausalSoftmaxBackward {
  size_t steps;
  GPUCHECK_KERNEL void operator()(size_t row, float* __restrict__ gradient, const float* weights) const {
    gradient += row * steps;
    weights += row * steps;
    const size_t seen = row % steps + 1;
    float dot = 0;
    for (size_t j = Team::rank(); j < seen; j += Team::size()) dot += gradient[j] * weights[j];
    dot = Team::sum(dot);
    for (size_t j = Team::rank(); j < steps; j += Team::size()) gradient[j] = weights[j] * (gradient[j] - dot);
  }
};

void causal_softmax(Out scores, size_t steps, const Stream& stream) {
  launch_teams("causal_softmax", stream, scores.size() / steps, steps, CausalSoftmax{steps}, updates(scores));
}

void causal_softmax_backward(Out gradient, In weights, size_t steps, const Stream& stream) {
  launch_teams("causal_softmax_backward", stream, gradient.size() / steps, steps, CausalSoftmaxBackward{steps},
               updates(gradient), reads(weights));
}

}  // namespace gpucheck::nn::ops
