// The whole training core.
#pragma once

#include "gpucheck/nn/checkpoint.hpp"
#include "gpucheck/nn/idx.hpp"
#include "gpucheck/nn/layers.hpp"
#include "gpucheck/nn/letor.hpp"
#include "gpucheck/nn/parity.hpp"
#include "gpucheck/nn/table_encoder.hpp"
#include "gpucheck/nn/trainer.hpp"
#include "gpucheck/runtime.hpp"
