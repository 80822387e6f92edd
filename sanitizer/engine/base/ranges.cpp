#include "engine/base/ranges.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

namespace gpucheck {
namespace {

using RangeList = std::shared_ptr<const Range>;

// A program that opens ranges and never closes them must not use up memory.
constexpr uint32_t kMaxDepth = 256;

// Plain pointers, since hooks still run after the destructors of thread_local and static objects.
constinit thread_local RangeList* thread_ranges = nullptr;
constinit thread_local uint64_t pushes_ignored = 0;
constinit thread_local const Ranges* ranges_as_then = nullptr;
constinit std::atomic<Ranges (*)()> client_lookup{nullptr};
constinit std::atomic<RangeList*> process_ranges{nullptr};
constinit std::atomic<RangeList*> running_test{nullptr};
constinit std::mutex process_mutex;

RangeList* new_process_list() {
  pthread_atfork(nullptr, nullptr, [] { new (&process_mutex) std::mutex; });
  return new RangeList;
}

bool add(RangeList& list, Range range) {
  range.depth = list ? list->depth + 1 : 1;
  if (range.depth > (range.forbids_transfers ? 2 : 1) * kMaxDepth) return false;
  range.outer = std::move(list);
  list = std::make_shared<const Range>(std::move(range));
  return true;
}

template <class Matches>
void remove_innermost(RangeList& list, Matches matches) {
  std::vector<Range> inner;
  const Range* found = list.get();
  for (; found != nullptr && !matches(*found); found = found->outer.get()) inner.push_back(*found);
  if (found == nullptr) return;
  list = RangeList(found->outer);
  for (; !inner.empty(); inner.pop_back()) add(list, std::move(inner.back()));
}

}  // namespace

std::vector<std::string> Ranges::names() const {
  std::vector<std::string> names;
  for (const Range* range : {of_thread.get(), of_client.get(), of_process.get()}) {
    for (; range != nullptr; range = range->outer.get()) {
      if (!range->name.empty()) names.push_back(range->name);
    }
  }
  std::ranges::reverse(names);
  return names;
}

const Range* Ranges::guard() const {
  for (const Range* range : {of_thread.get(), of_client.get(), of_process.get()}) {
    for (; range != nullptr; range = range->outer.get()) {
      if (range->forbids_transfers) return range;
    }
  }
  return nullptr;
}

Ranges current_ranges() {
  if (ranges_as_then != nullptr) return *ranges_as_then;
  Ranges ranges;
  if (thread_ranges != nullptr) ranges.of_thread = *thread_ranges;
  if (const auto lookup = client_lookup.load(std::memory_order_relaxed)) ranges.of_client = lookup().of_thread;
  if (const RangeList* list = process_ranges.load(std::memory_order_acquire)) {
    const std::lock_guard lock(process_mutex);
    ranges.of_process = *list;
  }
  if (const RangeList* test = running_test.load(std::memory_order_acquire)) {
    const std::lock_guard lock(process_mutex);
    ranges.test = *test;
  }
  return ranges;
}

void set_client_ranges(Ranges (*lookup)()) { client_lookup = lookup; }

void push_range(Range range) {
  if (thread_ranges == nullptr) thread_ranges = new RangeList;
  if (pushes_ignored != 0 || !add(*thread_ranges, std::move(range))) ++pushes_ignored;
}

void pop_range(const void* scope) {
  if (pushes_ignored != 0) {
    --pushes_ignored;
  } else if (thread_ranges != nullptr) {
    remove_innermost(*thread_ranges, [scope](const Range& range) { return range.scope == scope; });
    if (!*thread_ranges) delete std::exchange(thread_ranges, nullptr);
  }
}

void start_range(Range range) {
  static RangeList* const list = process_ranges = new_process_list();
  const std::lock_guard lock(process_mutex);
  add(*list, std::move(range));
}

void end_range(uint64_t id) {
  const std::lock_guard lock(process_mutex);
  if (RangeList* list = process_ranges) remove_innermost(*list, [id](const Range& range) { return range.id == id; });
}

void set_test(const char* name) {
  static RangeList* const test = running_test = new_process_list();
  static uint64_t runs = 0;
  const std::lock_guard lock(process_mutex);
  *test = name != nullptr ? std::make_shared<const Range>(Range{.name = name, .id = ++runs}) : nullptr;
}

RangesAsThen::RangesAsThen(const Ranges& then) : previous_(std::exchange(ranges_as_then, &then)) {}

RangesAsThen::~RangesAsThen() { ranges_as_then = previous_; }

}  // namespace gpucheck
