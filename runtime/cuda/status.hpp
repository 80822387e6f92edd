// Turns the status of a CUDA call into an Error.
#pragma once

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include "gpucheck/error.hpp"

namespace gpucheck::detail {

inline void throw_if_failed(cudaError_t status, const char* call, Location where) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would be blamed for it too.
  throw Error(fmt::format("{}: {} ({}).", call, cudaGetErrorString(status), cudaGetErrorName(status)), where);
}

}  // namespace gpucheck::detail
