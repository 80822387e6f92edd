// The CPU device's memory. The program is given addresses in a range that faults; the bytes lie a fixed offset away.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>

namespace gpucheck::detail {

class Arena {
 public:
  Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // Null when full. It goes once round the whole range before it reuses an address, so a stale pointer stays stale.
  void* allocate(size_t bytes);
  // Ignores an address that is not the start of a live block.
  void free(const void* address);

  size_t free_bytes() const;
  bool contains(const void* address, size_t bytes) const;
  ptrdiff_t host_view_offset() const { return static_cast<ptrdiff_t>(size_); }

 private:
  // Zero if there is none at or after `from`.
  size_t find_gap(size_t from, size_t bytes) const;

  std::byte* base_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;

  mutable std::mutex mutex_;
  std::map<size_t, size_t> live_;  // begin to end, as offsets
  size_t live_bytes_ = 0;
  size_t next_;
};

}  // namespace gpucheck::detail
