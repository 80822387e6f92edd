#include "layers/window.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gpucheck::nn::detail {

Window fit_window(const Shape& input, size_t size, size_t stride, size_t padding) {
  // Keeps the kernels' arithmetic within a plane inside an int.
  constexpr size_t kLongestSide = 15000;
  if (input.size() != 3) {
    throw Error(
        fmt::format("a sample is {}, but this layer takes [channels, height, width]. Give images three "
                    "dimensions, such as [1, 28, 28].",
                    to_string(input)));
  }
  if (size == 0 || stride == 0) throw Error("the size and the stride must be at least 1.");
  if (std::max({input[1], input[2], stride, padding}) > kLongestSide || input[0] > INT32_MAX) {
    throw Error(fmt::format("the height, width, stride and padding may each be {} at most.", kLongestSide));
  }
  if (size > std::min(input[1], input[2]) + 2 * padding) {
    throw Error(fmt::format("a window of {0} x {0} does not fit in a sample of {1}. Use a smaller one.", size,
                            to_string(input)));
  }
  const auto narrow = [](size_t value) { return static_cast<int>(value); };
  const auto positions = [&](size_t side) { return narrow((side + 2 * padding - size) / stride + 1); };
  return {narrow(input[0]), narrow(input[1]), narrow(input[2]),    narrow(size),
          narrow(stride),   narrow(padding),  positions(input[1]), positions(input[2])};
}

}  // namespace gpucheck::nn::detail
