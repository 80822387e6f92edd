// Each loss with its gradient in one kernel, a team to a sample. `share` is 1 / batch.
#pragma once

#include "ops/activation.cuh"
#include "ops/softmax.cuh"

namespace gpucheck::nn::ops {

struct CrossEntropyRow {
  size_t width;
  float share;
  GPUCHECK_KERNEL void operator()(size_t row, float* losses, float* hits, float* gradient, const float* scores,
                                  const int32_t* labels) const {
    scores += row * width;
    gradient += row * width;
    const auto label = static_cast<size_t>(labels[row]);
    const float own = label < width ? scores[label] : NAN;
    const RowSoftmax softmax(scores, width);
    int rivals = 0;
    for (size_t j = Team::rank(); j < width; j += Team::size()) {
      gradient[j] = (softmax.of(scores[j]) - (j == label ? 1.0F : 0.0F)) * share;
      rivals += (j < label ? own > scores[j] : own >= scores[j]) ? 0 : 1;
    }
    rivals = Team::sum(rivals);
    if (Team::rank() != 0) return;
    losses[row] = -softmax.log_of(own);
    hits[row] = rivals == 0 ? 1 : 0;
  }
};

struct SquaredErrorRow {
  size_t width;
  float share;
  GPUCHECK_KERNEL void operator()(size_t row, float* losses, float* gradient, const float* output,
                                  const float* targets) const {
    const float each = 1 / static_cast<float>(width);
    float sum = 0;
    for (size_t j = row * width + Team::rank(); j < (row + 1) * width; j += Team::size()) {
      const float error = output[j] - targets[j];
      gradient[j] = 2 * error * each * share;
      sum += error * error;
    }
    sum = Team::sum(sum);
    if (Team::rank() == 0) losses[row] = sum * each;
  }
};

struct ListNetRow {
  size_t width;
  float share;
  GPUCHECK_KERNEL void operator()(size_t row, float* losses, float* gradient, const float* scores,
                                  const float* relevance) const {
    scores += row * width;
    relevance += row * width;
    gradient += row * width;
    const auto is_document = [relevance](size_t j) { return !(relevance[j] < 0); };
    const RowSoftmax predicted(scores, width, is_document);
    const RowSoftmax wanted(relevance, width, is_document);
    float loss = 0;
    for (size_t j = Team::rank(); j < width; j += Team::size()) {
      gradient[j] = is_document(j) ? (predicted.of(scores[j]) - wanted.of(relevance[j])) * share : 0;
      loss -= is_document(j) ? wanted.of(relevance[j]) * predicted.log_of(scores[j]) : 0;
    }
    loss = Team::sum(loss);
    if (Team::rank() == 0) losses[row] = loss;
  }
};

struct BinaryCrossEntropyRow {
  size_t width;
  float share;
  GPUCHECK_KERNEL void operator()(size_t row, float* losses, float* hits, float* gradient, const float* scores,
                                  const float* targets) const {
    const float each = 1 / static_cast<float>(width);
    float loss = 0;
    float right = 0;
    for (size_t j = row * width + Team::rank(); j < (row + 1) * width; j += Team::size()) {
      const float score = scores[j];
      gradient[j] = (apply(Nonlinearity::sigmoid, score) - targets[j]) * each * share;
      // In this form no score overflows.
      loss += apply(Nonlinearity::relu, score) - score * targets[j] + log1pf(expf(-fabsf(score)));
      right += (targets[j] > 0.5F ? score > 0 : score <= 0) ? 1 : 0;
    }
    loss = Team::sum(loss);
    right = Team::sum(right);
    if (Team::rank() != 0) return;
    losses[row] = loss * each;
    hits[row] = right / static_cast<float>(width);
  }
};

template <class Row, class... Operands>
void launch_loss(KernelName name, const LossPass& pass, Operands... operands) {
  const size_t width = pass.output.size() / pass.batch;
  launch_teams(name, pass.stream, pass.batch, width, Row{width, 1 / static_cast<float>(pass.batch)}, operands...);
}

void softmax_cross_entropy(const LossPass& pass) {
  launch_loss<CrossEntropyRow>("softmax_cross_entropy", pass, writes(pass.losses), writes(pass.hits),
                               writes(pass.gradient), reads(pass.output),
                               reads(pass.targets.rows<int32_t>(0, pass.batch)));
}

void mean_squared_error(const LossPass& pass) {
  launch_loss<SquaredErrorRow>("mean_squared_error", pass, writes(pass.losses), writes(pass.gradient),
                               reads(pass.output), reads(pass.targets.rows<float>(0, pass.batch)));
}

void listnet(const LossPass& pass) {
  launch_loss<ListNetRow>("listnet", pass, writes(pass.losses), writes(pass.gradient), reads(pass.output),
                          reads(pass.targets.rows<float>(0, pass.batch)));
}

void binary_cross_entropy(const LossPass& pass) {
  launch_loss<BinaryCrossEntropyRow>("binary_cross_entropy", pass, writes(pass.losses), writes(pass.hits),
                                     writes(pass.gradient), reads(pass.output),
                                     reads(pass.targets.rows<float>(0, pass.batch)));
}

}  // namespace gpucheck::nn::ops
