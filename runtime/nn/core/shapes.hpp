// Going between the shape of one sample and that of many.
#pragma once

#include "gpucheck/nn/tensor.hpp"

namespace gpucheck::nn::detail {

inline Shape batch_of(size_t count, Shape sample) {
  sample.insert(sample.begin(), count);
  return sample;
}

inline Shape sample_of(const Shape& batch) { return batch.empty() ? batch : Shape(batch.begin() + 1, batch.end()); }

}  // namespace gpucheck::nn::detail
