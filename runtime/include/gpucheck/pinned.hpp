// Page-locked host memory, and the copies that run beside the host's own work.
#pragma once

#include <span>
#include <utility>

#include "gpucheck/memory.hpp"

namespace gpucheck {

template <class T>
class PinnedArray {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>, "pinned memory holds plain, mutable bytes");

 public:
  // Unwritten, and pinned for `device`. Throws OutOfMemory.
  PinnedArray(size_t count, Device device, Location where = Location::here())
      : device_(device), elements_(static_cast<T*>(detail::allocate_pinned(count, sizeof(T), device, where)), count) {}
  PinnedArray(const PinnedArray&) = delete;
  PinnedArray& operator=(const PinnedArray&) = delete;
  PinnedArray(PinnedArray&& other) noexcept : device_(other.device_), elements_(std::exchange(other.elements_, {})) {}
  PinnedArray& operator=(PinnedArray&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(elements_, other.elements_);
    return *this;
  }
  ~PinnedArray() { detail::free_pinned(device_, elements_.data()); }

  std::span<T> span() { return elements_; }
  std::span<const T> span() const { return elements_; }

 private:
  Device device_;
  std::span<T> elements_;
};

// These return at once. Leave the array alone until the stream has been synchronized.
template <DeviceRange To>
void start_upload(To&& to, const PinnedArray<ElementOf<To>>& from, const Stream& stream,
                  Location where = Location::here()) {
  const View<ElementOf<To>> target = to.view();
  detail::start_upload(target, from.span().data(), from.span().size(), sizeof(ElementOf<To>), stream, where);
}

template <DeviceRange From>
void start_download(PinnedArray<ElementOf<From>>& to, const From& from, const Stream& stream,
                    Location where = Location::here()) {
  detail::start_download(to.span().data(), to.span().size(), from.view(), sizeof(ElementOf<From>), stream, where);
}

}  // namespace gpucheck
