// The safetensors format: the length of a JSON header in 8 bytes, the header, then every tensor's bytes.
#pragma once

#include "gpucheck/nn/checkpoint.hpp"

namespace gpucheck::nn::detail {

struct TensorFile {
  std::map<std::string, Tensor> tensors;  // on the host
  Metadata metadata;
};

TensorFile read_safetensors(const std::string& path);
void write_safetensors(const std::string& path, const std::map<std::string, const Tensor*>& tensors,
                       const Metadata& metadata);

}  // namespace gpucheck::nn::detail
