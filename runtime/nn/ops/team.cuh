// Kernels in which several threads share one item, such as a row: a block on a GPU, a single thread on the CPU device.
#pragma once

#include <cmath>

#include "gpucheck/launch.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn::ops {

// Every member must make the same calls to sum() and max(). Their order of addition is fixed, so results repeat.
struct Team {
#ifdef __CUDA_ARCH__
  __device__ static unsigned rank() { return threadIdx.x; }
  __device__ static unsigned size() { return blockDim.x; }

  template <class T, class Combine>
  __device__ static T reduce(T value, Combine combine) {
    for (int lane = 16; lane > 0; lane /= 2) value = combine(value, __shfl_xor_sync(~0U, value, lane));
    if (size() == 32) return value;
    __shared__ T of_warp[32];
    __syncthreads();  // The last reduction may still be reading.
    if (rank() % 32 == 0) of_warp[rank() / 32] = value;
    __syncthreads();
    value = of_warp[0];
    for (unsigned warp = 1; warp < size() / 32; ++warp) value = combine(value, of_warp[warp]);
    return value;
  }
#else
  static constexpr unsigned rank() { return 0; }
  static constexpr unsigned size() { return 1; }

  template <class T, class Combine>
  static T reduce(T value, Combine /*combine*/) {
    return value;
  }
#endif

  template <class T>
  GPUCHECK_KERNEL static T sum(T value) {
    return reduce(value, [](T a, T b) { return a + b; });
  }
  GPUCHECK_KERNEL static float max(float value) {
    return reduce(value, [](float a, float b) { return fmaxf(a, b); });
  }
  GPUCHECK_KERNEL static int32_t max(int32_t value) {
    return reduce(value, [](int32_t a, int32_t b) { return a > b ? a : b; });
  }
};

#ifdef __CUDACC__
template <class Kernel, class... Arguments>
__global__ void for_each_team(const __grid_constant__ Kernel kernel, Arguments... arguments) {
  kernel(size_t{blockIdx.x}, arguments...);
}
#endif

// Calls kernel(item, arguments...) with a team for each item. `span` is how many elements a team shares out.
template <class Kernel, class... Arguments>
void launch_teams_on(std::span<const Operand> operands, KernelName name, const Stream& stream, size_t items,
                     [[maybe_unused]] size_t span, Kernel kernel, Arguments... arguments) {
  using gpucheck::detail::kernel_argument;
#ifdef __CUDACC__
  if (stream.device().is_cuda()) {
    if (items > INT32_MAX) throw Error("a batch has more rows than a launch can take. Use a smaller one.", name.where);
    const unsigned threads = span <= 64 ? 32 : span <= 640 ? 128 : 256;
    return enqueue(name, stream, operands, [&] {
      for_each_team<<<static_cast<unsigned>(items), threads, 0, stream.native()>>>(kernel,
                                                                                   kernel_argument(arguments)...);
    });
  }
#endif
  enqueue(name, stream, operands,
          [=] { gpucheck::detail::for_each_index_on_cpu(items, kernel, kernel_argument(arguments)...); });
}

template <class Kernel, class... Arguments>
void launch_teams(KernelName name, const Stream& stream, size_t items, size_t span, Kernel kernel,
                  Arguments... arguments) {
  launch_teams_on(gpucheck::detail::operands_among(arguments...), name, stream, items, span, kernel, arguments...);
}

}  // namespace gpucheck::nn::ops
