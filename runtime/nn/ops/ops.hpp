// The kernels of the training core. Each is written once for both backends, in the file named above it.
#pragma once

#include "gpucheck/nn/layers.hpp"
#include "gpucheck/nn/loss.hpp"
#include "gpucheck/nn/optimizer.hpp"

namespace gpucheck::nn::ops {

using detail::Nonlinearity;
using detail::Window;
using In = View<const float>;
using Out = View<float>;

// activation.cuh
void activate(Out output, In input, Nonlinearity function, const Stream& stream);
void activate_backward(Out input_gradient, In output_gradient, In output, Nonlinearity function, const Stream& stream);

// bias.cuh: values = function(values + bias). Backward turns `gradient` into that of the sum, in place.
void add_bias_to_rows(Out values, In bias, Nonlinearity function, const Stream& stream);
void add_bias_to_rows_backward(Out bias_gradient, Out gradient, In output, Nonlinearity function, const Stream& stream);
void add_bias_to_planes(Out values, In bias, size_t plane, Nonlinearity function, const Stream& stream);
void add_bias_to_planes_backward(Out plane_sums, Out gradient, In output, Nonlinearity function, const Stream& stream);

// patches.cuh: patches are [batch, channels * size * size, positions].
void unfold(Out patches, In input, Window window, const Stream& stream);
void fold(Out input_gradient, In patch_gradients, Window window, const Stream& stream);

// sum_shares.cuh: each sum is that of the rows of its shares.
void sum_shares(Out weight_sum, In weight_shares, Out bias_sum, In bias_shares, const Stream& stream);

// max_pool.cuh
void max_pool(Out output, View<int32_t> winners, In input, Window window, const Stream& stream);
void max_pool_backward(Out input_gradient, In output_gradient, View<const int32_t> winners, Window window,
                       const Stream& stream);

// dropout.cuh: the same call serves backward, since it draws the same mask.
void dropout(Out output, In input, float rate, const Pass& pass);

// softmax.cuh
void softmax(Out output, In input, size_t width, const Stream& stream);
void softmax_backward(Out input_gradient, In output_gradient, In output, size_t width, const Stream& stream);

// losses.cuh
void softmax_cross_entropy(const LossPass& pass);
void mean_squared_error(const LossPass& pass);
void listnet(const LossPass& pass);

// update.cuh
struct Updated {
  Out value;
  In gradient;
  Out first_moment;   // SGD's momentum; empty without it
  Out second_moment;  // empty for SGD
};
void update(std::span<const Updated> parameters, Sgd rule, const Stream& stream);
void update(std::span<const Updated> parameters, Adam rule, View<const int64_t> steps_done, const Stream& stream);

// batch.cuh. The clock is these counters, on the device.
enum ClockField { kSteps, kEpochs, kCursor, kClockFields };
enum TotalField { kLossSum, kHitSum, kTotalFields };
struct Draw {
  size_t batch;
  size_t samples;
  bool shuffle;
  uint64_t seed;
};
void gather_batch(Tensor& inputs, Tensor& targets, const Dataset& data, Draw draw, View<const int64_t> clock,
                  const Stream& stream);
void add_metrics(View<double> totals, In losses, In hits, const Stream& stream);
// Adds the metrics too, to save a launch.
void finish_step(View<double> totals, In losses, In hits, View<int64_t> clock, View<int64_t> optimizer_steps,
                 size_t samples, const Stream& stream);

// non_finite.cuh: sets found[0] if there is a NaN, and found[1] if there is an infinity.
void flag_non_finite(View<int32_t> found, In values, const Stream& stream);

}  // namespace gpucheck::nn::ops
