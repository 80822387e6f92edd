// The mean and the spread of a row, for the two normalizations.
#pragma once

#include "ops/team.cuh"

namespace gpucheck::nn::ops {

// In two passes, since the mean of the squares less the square of the mean loses every digit far from 0.
struct RowMoments {
  float mean = 0;
  float squares = 0;  // of the distances from the mean, summed

  GPUCHECK_KERNEL RowMoments(const float* row, size_t width) {
    for (size_t j = Team::rank(); j < width; j += Team::size()) mean += row[j];
    mean = Team::sum(mean) / static_cast<float>(width);
    for (size_t j = Team::rank(); j < width; j += Team::size()) squares += (row[j] - mean) * (row[j] - mean);
    squares = Team::sum(squares);
  }
};

// One entry of an array of statistics.
struct Standardizer {
  float mean, scale;

  GPUCHECK_KERNEL static Standardizer of(float mean, float variance, float epsilon) {
    return {mean, 1 / sqrtf(variance + epsilon)};
  }
  GPUCHECK_KERNEL static Standardizer load(const float* statistics, size_t index) {
    return {statistics[2 * index], statistics[2 * index + 1]};
  }
  GPUCHECK_KERNEL void store(float* statistics, size_t index) const {
    statistics[2 * index] = mean;
    statistics[2 * index + 1] = scale;
  }
  GPUCHECK_KERNEL float operator()(float x) const { return (x - mean) * scale; }
};

}  // namespace gpucheck::nn::ops
