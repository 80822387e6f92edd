// Untyped device memory. Buffer<T> and the typed copies are built on these calls; prefer those.
#pragma once

#include <cstddef>

#include "gpucheck/stream.hpp"
#include "gpucheck/view.hpp"

namespace gpucheck {

// Unwritten memory, aligned to 256 bytes; null for none. Throws OutOfMemory.
void* allocate_memory(size_t count, size_t element_bytes, const Stream& stream, Location where = Location::here());
// Waits for the device's queued work first.
void free_memory(Device device, void* address) noexcept;

namespace detail {

struct Bytes {
  template <class T>
  Bytes(View<T> view)
      : device(view.device()), address(const_cast<ElementOf<View<T>>*>(view.data())), count(view.size()) {}

  Device device;
  void* address;
  size_t count;  // of elements
};

void upload(Bytes to, const void* from, size_t count, size_t element_bytes, const Stream& stream, Location where);
void download(void* to, size_t count, Bytes from, size_t element_bytes, const Stream& stream, Location where);
void start_upload(Bytes to, const void* from, size_t count, size_t element_bytes, const Stream& stream, Location where);
void start_download(void* to, size_t count, Bytes from, size_t element_bytes, const Stream& stream, Location where);
void* allocate_pinned(size_t count, size_t element_bytes, Device device, Location where);
void free_pinned(Device device, void* address) noexcept;
void copy(Bytes to, Bytes from, size_t element_bytes, const Stream& stream, Location where);
void fill(Bytes to, const void* value, size_t element_bytes, const Stream& stream, Location where);
void zero(Bytes to, size_t element_bytes, const Stream& stream, Location where);

}  // namespace detail
}  // namespace gpucheck
