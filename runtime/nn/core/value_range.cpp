#include "core/value_range.hpp"

#include "gpucheck/copy.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn::detail {
namespace {

template <class T>
std::optional<Stray> first_outside_as(const Tensor& tensor, double lowest, double highest) {
  std::vector<T> downloaded;
  std::span<const T> values;
  if (const std::optional<Stream>& stream = tensor.stream()) {
    auto found = Buffer<int32_t>::zeros(1, *stream);
    ops::flag_outside(found.view(), tensor.view<T>(), lowest, highest, *stream);
    if (download(found, *stream)[0] == 0) return std::nullopt;
    values = downloaded = tensor.values<T>();
  } else {
    values = {reinterpret_cast<const T*>(host_bytes(tensor).data()), tensor.size()};
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = values[i];
    if (!(value >= lowest && value <= highest)) return Stray{i / (values.size() / tensor.shape()[0]), value};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Stray> first_outside(const Tensor& values, double lowest, double highest) {
  return values.type() == ElementType::int32 ? first_outside_as<int32_t>(values, lowest, highest)
                                             : first_outside_as<float>(values, lowest, highest);
}

}  // namespace gpucheck::nn::detail
