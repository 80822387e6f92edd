// What the scenarios of shared memory and barriers have in common.
#pragma once

#include "arrays.cuh"

inline constexpr int kWidth = 128;

template <class... Parameter, class... Argument>
float first_result(void (*kernel)(float*, Parameter...), int blocks, Argument... arguments) {
  const Array data = ones();
  kernel<<<blocks, kWidth, kWidth * sizeof(float)>>>(data, arguments...);
  float first = 0;
  ok(cudaMemcpy(&first, data, sizeof first, cudaMemcpyDeviceToHost));
  return first;
}
