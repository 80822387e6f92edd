// Runs one kernel, written once, on either kind of device. Compiled by nvcc it runs on both; compiled as plain C++, on
// the CPU device.
#pragma once

#include <vector>

#include "gpucheck/enqueue.hpp"

#ifdef __CUDACC__
#define GPUCHECK_KERNEL __host__ __device__
// The two builds of launch() differ, so the linker must not take one for the other.
#define GPUCHECK_LAUNCH_BUILD with_cuda
#else
#define GPUCHECK_KERNEL
#define GPUCHECK_LAUNCH_BUILD without_cuda
#endif

namespace gpucheck {
namespace detail {

template <class Argument>
auto kernel_argument(const Argument& argument) {
  if constexpr (std::is_base_of_v<Operand, Argument>) {
    return argument.pointer();
  } else {
    static_assert(!DeviceRange<Argument> && !std::is_pointer_v<Argument>,
                  "pass memory to a kernel as reads(x), writes(x) or updates(x)");
    return argument;
  }
}

template <class... Arguments>
std::vector<Operand> operands_among(const Arguments&... arguments) {
  std::vector<Operand> operands;
  [[maybe_unused]] const auto note = [&](const auto& argument) {
    if constexpr (std::is_base_of_v<Operand, std::remove_cvref_t<decltype(argument)>>) operands.push_back(argument);
  };
  (note(arguments), ...);
  return operands;
}

[[noreturn]] void throw_not_compiled_for_cuda(KernelName name);

#ifdef __CUDACC__
inline constexpr unsigned kBlockThreads = 256;

template <class Kernel, class... Arguments>
__global__ void for_each_index(size_t count, Kernel kernel, Arguments... arguments) {
  const size_t step = size_t{gridDim.x} * kBlockThreads;
  for (size_t i = size_t{blockIdx.x} * kBlockThreads + threadIdx.x; i < count; i += step) kernel(i, arguments...);
}
#endif

template <class Kernel, class... Arguments>
[[gnu::noinline]] void for_each_index_on_cpu(size_t count, Kernel kernel, Arguments... arguments) {
  for (size_t i = 0; i < count; ++i) kernel(i, arguments...);
}

}  // namespace detail

// Inlined, these templates would lose their namespace in debug information, and reports would blame this file.
inline namespace GPUCHECK_LAUNCH_BUILD {

// Calls kernel(i, arguments...) for each i below `count`, in any order. An operand arrives as a pointer, and anything
// else by value. A kernel reaches device memory only through its operands.
//
//   launch("scale", stream, x.size(), [] GPUCHECK_KERNEL(size_t i, float* x, float a) { x[i] *= a; }, updates(x), 2.f);
template <class Kernel, class... Arguments>
[[gnu::noinline]] void launch(KernelName name, const Stream& stream, size_t count, Kernel kernel,
                              Arguments... arguments) {
  if (count == 0) return;
  const std::vector<Operand> operands = detail::operands_among(arguments...);
  if (!stream.device().is_cuda()) {
    enqueue(name, stream, operands,
            [=] { detail::for_each_index_on_cpu(count, kernel, detail::kernel_argument(arguments)...); });
    return;
  }
#ifdef __CUDACC__
  constexpr size_t kMostBlocks = size_t{1} << 30;
  const size_t wanted = (count - 1) / detail::kBlockThreads + 1;
  const auto blocks = static_cast<unsigned>(wanted < kMostBlocks ? wanted : kMostBlocks);
  enqueue(name, stream, operands, [&] {
    detail::for_each_index<<<blocks, detail::kBlockThreads, 0, stream.native()>>>(
        count, kernel, detail::kernel_argument(arguments)...);
  });
#else
  detail::throw_not_compiled_for_cuda(name);
#endif
}

}  // namespace GPUCHECK_LAUNCH_BUILD
}  // namespace gpucheck
