// Reads the IDX files, plain or gzip, in which MNIST and its relatives come.
#pragma once

#include "gpucheck/nn/dataset.hpp"

namespace gpucheck::nn {

// On the host. Inputs are float32 of the shape `sample`, which must have as many elements as an image; bytes are scaled
// to [0, 1]. Targets are int32 labels.
Dataset read_idx(const std::string& images_path, const std::string& labels_path, const Shape& sample);

}  // namespace gpucheck::nn
