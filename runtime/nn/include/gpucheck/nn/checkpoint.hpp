// Saves and restores a model, with all that training needs to go on exactly, as a safetensors file.
#pragma once

#include <map>

#include "gpucheck/nn/sequential.hpp"

namespace gpucheck::nn {

// Your own text, kept beside the tensors. Keys that begin with "gpucheck." are reserved.
using Metadata = std::map<std::string, std::string>;

// Replaces the file in one step: after any failure the old one is whole.
void save_checkpoint(const Sequential& model, const std::string& path, const Metadata& metadata = {});

// Throws, and changes nothing, if the file is of another model. It also takes a file that holds only the parameters.
Metadata load_checkpoint(Sequential& model, const std::string& path);

Metadata read_checkpoint_metadata(const std::string& path);

}  // namespace gpucheck::nn
