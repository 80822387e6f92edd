// Every way that bytes enter, leave or move within a device. The destination comes first, and sizes must match.
#pragma once

#include <span>
#include <vector>

#include "gpucheck/buffer.hpp"

namespace gpucheck {

// The host memory may be changed as soon as the call returns.
template <DeviceRange To>
void upload(To&& to, std::span<const ElementOf<To>> from, const Stream& stream, Location where = Location::here()) {
  const View<ElementOf<To>> target = to.view();
  detail::upload(target, from.data(), from.size(), sizeof(ElementOf<To>), stream, where);
}

template <class T>
Buffer<T> upload(const std::vector<T>& from, const Stream& stream, Location where = Location::here()) {
  auto buffer = Buffer<T>::uninitialized(from.size(), stream, where);
  upload(buffer, from, stream, where);
  return buffer;
}

// Blocks until the bytes have arrived.
template <DeviceRange From>
void download(std::span<ElementOf<From>> to, const From& from, const Stream& stream,
              Location where = Location::here()) {
  detail::download(to.data(), to.size(), from.view(), sizeof(ElementOf<From>), stream, where);
}

template <DeviceRange From>
std::vector<ElementOf<From>> download(const From& from, const Stream& stream, Location where = Location::here()) {
  std::vector<ElementOf<From>> values(from.size());
  download(values, from, stream, where);
  return values;
}

// Within one device. The ranges must not overlap.
template <DeviceRange To, DeviceRange From>
void copy(To&& to, const From& from, const Stream& stream, Location where = Location::here()) {
  const View<ElementOf<From>> target = to.view();
  detail::copy(target, from.view(), sizeof(ElementOf<From>), stream, where);
}

template <DeviceRange To>
void fill(To&& to, const ElementOf<To>& value, const Stream& stream, Location where = Location::here()) {
  static_assert(sizeof value <= 8 && (sizeof value & (sizeof value - 1)) == 0 && alignof(ElementOf<To>) == sizeof value,
                "fill takes scalars of 1, 2, 4 or 8 bytes; launch a kernel for other types");
  const View<ElementOf<To>> target = to.view();
  detail::fill(target, &value, sizeof value, stream, where);
}

}  // namespace gpucheck
