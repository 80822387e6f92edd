// A typed range of device memory that something else owns.
#pragma once

#include <cstddef>
#include <type_traits>

#include "gpucheck/device.hpp"

namespace gpucheck {
namespace detail {
void require_subrange(size_t size, size_t offset, size_t count, Location where);
}

// It has no operator[] and no iterators, because the host cannot read what it points to.
template <class T>
class View {
 public:
  using value_type = std::remove_const_t<T>;

  View() = default;
  // Takes the caller's word that `data` is `size` elements on `device`.
  View(Device device, T* data, size_t size) : device_(device), data_(data), size_(size) {}
  template <class Mutable>
  View(View<Mutable> other) requires(std::is_same_v<const Mutable, T>)
      : View(other.device(), other.data(), other.size()) {}

  Device device() const { return device_; }
  T* data() const { return data_; }
  size_t size() const { return size_; }
  size_t size_bytes() const { return size_ * sizeof(T); }
  bool empty() const { return size_ == 0; }

  View view() const { return *this; }
  View subview(size_t offset, size_t count, Location where = Location::here()) const {
    detail::require_subrange(size_, offset, count, where);
    return {device_, data_ + offset, count};
  }
  View first(size_t count, Location where = Location::here()) const { return subview(0, count, where); }

 private:
  Device device_{false, 0};
  T* data_ = nullptr;
  size_t size_ = 0;
};

// A View or a Buffer.
template <class Range>
concept DeviceRange = requires(Range range) {
  range.view().device();
};

template <class Range>
using ElementOf = typename std::remove_cvref_t<Range>::value_type;

}  // namespace gpucheck
