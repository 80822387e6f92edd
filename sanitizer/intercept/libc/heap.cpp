#include "intercept/libc/heap.hpp"

#include <algorithm>
#include <atomic>
#include <cwchar>

#include "engine/base/hook_scope.hpp"
#include "engine/probes/scan.hpp"

namespace gpucheck::heap {
namespace {

// Filling commits pages, so large blocks are filled whole only up to a total. After that, only their ends are.
constexpr uint64_t kEndBytes = 32 << 10;
constexpr uint64_t kMaxWholeBytes = 16 << 20;
constexpr int64_t kWholeFillCredit = 128 << 20;

constexpr uint64_t kMinRecordedBytes = 64;  // smaller blocks are seldom uploaded
constexpr uint64_t kMinRecordedBytesLater = 1024;
constexpr uint64_t kMinStackBytes = 256;
constexpr int64_t kSmallStackCredit = 4096;  // unwinding takes microseconds, so only so many get a stack
constexpr int64_t kLargeStackCredit = 65536;

constinit std::atomic<bool> started{false};
constinit uint32_t host_tag = 0;
constinit std::atomic<int64_t> whole_fill_credit{kWholeFillCredit};
constinit std::atomic<int64_t> small_stack_credit{kSmallStackCredit};
constinit std::atomic<int64_t> large_stack_credit{kLargeStackCredit};
constinit BlockTable blocks;

constinit std::array<std::atomic<Address>, 32> watched{};
constinit std::atomic<size_t> watches{0};
constinit std::atomic<void (*)(const Extent&)> on_watched_free{nullptr};

[[gnu::noinline]] void tell_watchers(Address start) {
  const Extent block{start, bytes_of_block_at(start).value_or(1)};
  bool is_watched = false;
  for (size_t i = 0; i < std::min(watches.load(), watched.size()); ++i) {
    if (watched[i].load(std::memory_order_relaxed) - start < block.bytes()) is_watched |= watched[i].exchange(0) != 0;
  }
  if (is_watched && !HookScope::active()) on_watched_free.load()(block);
}

bool spend(std::atomic<int64_t>& credit, int64_t amount) {
  return credit.load(std::memory_order_relaxed) >= amount && credit.fetch_sub(amount) >= amount;
}

[[gnu::noinline]] void poison_any(Address begin, uint64_t bytes) {
  if (bytes <= 2 * kEndBytes || (bytes <= kMaxWholeBytes && spend(whole_fill_credit, static_cast<int64_t>(bytes)))) {
    fill_on_cpu(begin, begin + bytes, host_tag);
  } else {
    fill_on_cpu(begin, begin + kEndBytes, host_tag);
    fill_on_cpu(begin + bytes - kEndBytes, begin + bytes, host_tag);
  }
}

// A framework allocates thousands of small objects a step.
void poison(Address begin, uint64_t bytes) {
  if ((begin | bytes) % sizeof host_tag != 0 || bytes > 2 * kEndBytes) return poison_any(begin, bytes);
  std::wmemset(pointer_to<wchar_t>(begin), static_cast<wchar_t>(host_tag), bytes / sizeof host_tag);
}

[[gnu::noinline]] void record(Address address, uint64_t bytes, const Stack* array_made_at = nullptr) {
  const bool is_array = array_made_at != nullptr;
  blocks.add(address, bytes, is_array, [&](Block& block) {
    block.array_made_at = array_made_at;
    block.depth = 0;
    if (is_array || bytes < kMinStackBytes || !spend(bytes >= kEndBytes ? large_stack_credit : small_stack_credit, 1))
      return;
    const HookScope scope;
    block.depth = static_cast<uint32_t>(unwind(block.return_addresses));
  });
}

}  // namespace

void start(std::optional<uint32_t> tag) {
  host_tag = tag.value_or(0);
  started.store(true, std::memory_order_release);
}

void allocated(void* block, size_t bytes, size_t kept) {
  if (block == nullptr || !started.load(std::memory_order_acquire) || HookScope::active()) return;
  if (host_tag != 0 && bytes > kept) poison(address_of(block) + kept, bytes - kept);
  // A framework makes thousands of small blocks a step, and each record is a cache miss.
  const bool is_young = small_stack_credit.load(std::memory_order_relaxed) > 0;
  if (bytes >= (is_young ? kMinRecordedBytes : kMinRecordedBytesLater)) record(address_of(block), bytes);
}

void freed(const void* block) {
  if (block == nullptr) return;
  if (watches.load(std::memory_order_relaxed) != 0) tell_watchers(address_of(block));
  blocks.remove(address_of(block));
}

void array_allocated(void* block, size_t bytes, const Stack* stack) {
  if (block != nullptr && stack != nullptr) record(address_of(block), bytes, stack);
}

void reused(void* block, size_t bytes) {
  if (block != nullptr && host_tag != 0) poison(address_of(block), bytes);
}

void watch(Address address, void (*handler)(const Extent& block)) {
  on_watched_free = handler;
  if (std::ranges::none_of(watched, [&](const auto& known) { return known == address; }))
    watched[watches++ % watched.size()] = address;
}

std::optional<uint64_t> bytes_of_block_at(Address start) { return blocks.bytes_at(start); }

std::optional<Block> block_around(Address address) { return blocks.around(address); }

}  // namespace gpucheck::heap
