// The training core with its parts for recurrent, normalized, residual and attentive nets. nn.hpp leaves their names
// out, so that a program with a LayerNorm of its own and `using namespace gpucheck::nn` still compiles.
#pragma once

#include "gpucheck/nn.hpp"
#include "gpucheck/nn/deep/adamw.hpp"
#include "gpucheck/nn/deep/layers.hpp"
#include "gpucheck/nn/deep/losses.hpp"
