#include "cpu/arena.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "gpucheck/error.hpp"

namespace gpucheck::detail {
namespace {

constexpr size_t kAlignment = 256;
// Left unused at both ends, so that a kernel that strays a little does not crash before it is reported.
constexpr size_t kMargin = size_t{1} << 20;
constexpr size_t kSmallestArena = size_t{16} << 20;

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }
size_t round_down(size_t value, size_t unit) { return value / unit * unit; }
size_t round_up(size_t value, size_t unit) { return round_down(value + unit - 1, unit); }

size_t chosen_limit() {
  const char* text = std::getenv("GPUCHECK_CPU_MIB");
  if (text == nullptr || *text == '\0') return SIZE_MAX;
  uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(text, text + std::strlen(text), mebibytes);
  if (error != std::errc{} || *end != '\0') throw Error("GPUCHECK_CPU_MIB must be a whole number of MiB, such as 512.");
  return size_t{mebibytes} << 20;
}

// The second half is private, not a shared alias of the first, so a forked child cannot change its parent's bytes.
std::byte* map_halves(size_t half) {
  void* const mapping = mmap(nullptr, 2 * half, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto* const base = static_cast<std::byte*>(mapping);
  if (mprotect(base + half, half, PROT_READ | PROT_WRITE) == 0) {
    madvise(base, 2 * half, MADV_DONTDUMP);  // A core file would be as large as the range.
    return base;
  }
  munmap(base, 2 * half);
  return nullptr;
}

}  // namespace

Arena::Arena() : next_(kMargin) {
  const size_t limit = chosen_limit();
  const size_t physical = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * page_bytes();
  // `ulimit -v` and strict overcommit refuse a large range.
  for (size_ = std::bit_ceil(2 * physical); size_ >= kSmallestArena; size_ /= 2) {
    base_ = map_halves(size_);
    if (base_ != nullptr) break;
  }
  if (base_ == nullptr) throw OutOfMemory("the CPU device could not reserve its address range; check `ulimit -v`.");
  capacity_ = std::min({physical, size_ - 2 * kMargin, limit});
}

Arena::~Arena() { munmap(base_, 2 * size_); }

size_t Arena::find_gap(size_t from, size_t bytes) const {
  for (auto block = live_.lower_bound(from); block != live_.end() && block->first < from + bytes; ++block) {
    from = block->second;
  }
  return from + bytes <= size_ - kMargin ? from : 0;
}

void* Arena::allocate(size_t bytes) {
  bytes = round_up(bytes, kAlignment);
  const std::lock_guard lock(mutex_);
  if (bytes > capacity_ - live_bytes_) return nullptr;
  size_t begin = find_gap(next_, bytes);
  if (begin == 0) begin = find_gap(kMargin, bytes);
  if (begin == 0) return nullptr;
  next_ = begin + bytes;
  live_.emplace(begin, next_);
  live_bytes_ += bytes;
  return base_ + begin;
}

void Arena::free(const void* address) {
  if (!contains(address, 1)) return;
  const std::lock_guard lock(mutex_);
  const auto block = live_.find(static_cast<size_t>(static_cast<const std::byte*>(address) - base_));
  if (block == live_.end()) return;
  const auto [begin, end] = *block;
  const auto after = live_.erase(block);
  live_bytes_ -= end - begin;

  // Hand back each page of the block that no neighbour shares.
  const size_t page = page_bytes();
  const size_t gap_begin = after == live_.begin() ? 0 : std::prev(after)->second;
  const size_t gap_end = after == live_.end() ? size_ : after->first;
  const size_t first = std::max(round_down(begin, page), round_up(gap_begin, page));
  const size_t last = std::min(round_up(end, page), round_down(gap_end, page));
  if (first < last) madvise(base_ + size_ + first, last - first, MADV_DONTNEED);
}

size_t Arena::free_bytes() const {
  const std::lock_guard lock(mutex_);
  return capacity_ - live_bytes_;
}

bool Arena::contains(const void* address, size_t bytes) const {
  const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(base_);
  return offset < size_ && bytes <= size_ - offset;
}

}  // namespace gpucheck::detail
