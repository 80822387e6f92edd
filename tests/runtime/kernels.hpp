// Kernels for the contract tests, kept apart so that nvcc need not compile Catch2.
#pragma once

#include "gpucheck/runtime.hpp"

void add_scaled(gpucheck::View<float> sum, gpucheck::View<const float> term, float factor,
                const gpucheck::Stream& stream);
void gather(gpucheck::View<int> to, gpucheck::View<const int> from, gpucheck::View<const int> indices,
            const gpucheck::Stream& stream);
