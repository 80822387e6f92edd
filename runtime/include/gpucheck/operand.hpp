// Says what a kernel does with a range of device memory, so that the engine can check it before the kernel runs.
#pragma once

#include "gpucheck/stream.hpp"
#include "gpucheck/view.hpp"

namespace gpucheck {

enum class Access { reads, writes, updates, reads_some, writes_some };

struct Operand {
  Device device;
  const void* address;
  size_t bytes;
  Access access;
  bool holds_floats;
};

namespace detail {
void* kernel_address(const Operand& operand);
}

template <class T>
struct TypedOperand : Operand {
  TypedOperand(View<T> view, Access how)
      : Operand{view.device(), view.data(), view.size_bytes(), how, std::is_same_v<const T, const float>} {}

  // The address that a kernel uses. On the CPU device it differs from data(), which faults. Null for an empty range.
  T* pointer() const { return static_cast<T*>(detail::kernel_address(*this)); }
};

// Every element is read, so every one must have been written.
template <DeviceRange Range>
TypedOperand<const ElementOf<Range>> reads(const Range& range) {
  return {range.view(), Access::reads};
}

// Every element is written, and none is read first.
template <DeviceRange Range>
TypedOperand<ElementOf<Range>> writes(Range&& range) {
  return {range.view(), Access::writes};
}

// Every element is read, then written.
template <DeviceRange Range>
TypedOperand<ElementOf<Range>> updates(Range&& range) {
  return {range.view(), Access::updates};
}

// As in a gather: the elements that are not read may be unwritten.
template <DeviceRange Range>
TypedOperand<const ElementOf<Range>> reads_some(const Range& range) {
  return {range.view(), Access::reads_some};
}

// As in a scatter. The kernel may read elements too.
template <DeviceRange Range>
TypedOperand<ElementOf<Range>> writes_some(Range&& range) {
  return {range.view(), Access::writes_some};
}

}  // namespace gpucheck
