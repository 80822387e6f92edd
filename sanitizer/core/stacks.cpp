#include "core/stacks.hpp"

#include <pthread.h>
#include <unwind.h>

#include <algorithm>
#include <boost/stacktrace/safe_dump_to.hpp>

namespace gpucheck {
namespace {

constexpr size_t kEngineFrames = 12;  // unwound on top of the depth that the user asked for
constexpr size_t kMaxCacheNodes = 1 << 20;

// A place on this thread's stack, and the return address that it held.
struct Slot {
  const Address* place;
  Address value;
};

// Unwinding takes microseconds. But from a given stack pointer, each return address fixes where the next one lies, so
// known stacks form a tree that can be walked by comparing slots.
class StackCache {
 public:
  __attribute__((no_sanitize("address"))) const Stack* find(const StackTable* table, const void* stack_pointer) const {
    const auto root = roots_.find(stack_pointer);
    if (table != table_ || root == roots_.end()) return nullptr;
    for (uint32_t index = root->second; index != 0;) {
      const Node& node = nodes_[index];
      if (*node.slot.place != node.slot.value) {
        index = node.sibling;
      } else if (node.child == 0) {
        return node.stack;
      } else {
        index = node.child;
      }
    }
    return nullptr;
  }

  void insert(const StackTable* table, const void* stack_pointer, std::span<const Slot> slots, const Stack* stack) {
    if (table != table_ || nodes_.size() > kMaxCacheNodes) *this = {};
    table_ = table;
    uint32_t parent = 0;
    for (const Slot& slot : slots) {
      const uint32_t first = parent == 0 ? roots_[stack_pointer] : nodes_[parent].child;
      uint32_t index = first;
      while (index != 0 && (nodes_[index].slot.place != slot.place || nodes_[index].slot.value != slot.value)) {
        index = nodes_[index].sibling;
      }
      if (index == 0) {
        index = static_cast<uint32_t>(nodes_.size());
        nodes_.push_back({slot, 0, first, nullptr});
        (parent == 0 ? roots_[stack_pointer] : nodes_[parent].child) = index;
      }
      parent = index;
    }
    nodes_[parent].stack = stack;
  }

 private:
  struct Node {
    Slot slot;
    uint32_t child;
    uint32_t sibling;
    const Stack* stack;
  };

  const StackTable* table_ = nullptr;
  std::map<const void*, uint32_t> roots_;
  std::vector<Node> nodes_{1};  // index 0 means "none"
};

// A thread_local object would be destroyed before the destructors of the program's statics, which still free memory.
StackCache& this_threads_cache() {
  static thread_local StackCache* cache = nullptr;
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void* ended) {
      delete static_cast<StackCache*>(ended);
      cache = nullptr;
    });
    return created;
  }();
  if (cache == nullptr) {
    cache = new StackCache;
    pthread_setspecific(key, cache);
  }
  return *cache;
}

// Boost gives the return addresses but not where they lie. Empty if a frame is unusual, such as a signal's.
std::vector<Slot> return_slots(const void* above, size_t limit) {
  struct Walk {
    const void* above;
    size_t limit;
    std::vector<Slot> slots;
  } walk{above, limit, {}};
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        Walk& walk = *static_cast<Walk*>(argument);
        int is_signal_frame = 0;
        const Slot slot{pointer_to<const Address>(_Unwind_GetCFA(context)) - 1,
                        _Unwind_GetIPInfo(context, &is_signal_frame)};
        if (slot.value == 0) return _URC_END_OF_STACK;
        if (slot.place < walk.above) return _URC_NO_REASON;
        if (is_signal_frame != 0 || *slot.place != slot.value) {
          walk.slots.clear();
          return _URC_END_OF_STACK;
        }
        walk.slots.push_back(slot);
        return walk.slots.size() < walk.limit ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &walk);
  return walk.slots;
}

}  // namespace

size_t unwind(std::span<Address> return_addresses) {
  const size_t written = boost::stacktrace::safe_dump_to(return_addresses.data(), return_addresses.size_bytes());
  const auto dumped = return_addresses.first(written);
  return std::ranges::find(dumped, 0) - dumped.begin();
}

__attribute__((noinline)) const Stack* StackTable::capture() {
  const void* stack_pointer = __builtin_frame_address(0);
  StackCache& cache = this_threads_cache();
  if (const Stack* known = cache.find(this, stack_pointer)) return known;

  std::vector<Address> addresses(depth_ + kEngineFrames);
  addresses.resize(unwind(addresses));
  const Stack* stack = intern(addresses);
  const std::vector<Slot> slots = return_slots(stack_pointer, depth_ + kEngineFrames);
  if (!slots.empty()) cache.insert(this, stack_pointer, slots, stack);
  return stack;
}

const Stack* StackTable::intern(std::span<const Address> return_addresses) {
  const std::lock_guard lock(mutex_);
  std::vector<Address> key;
  Stack stack;
  for (const Address address : return_addresses) {
    const Module* module = modules_.find(address - 1);
    if (module == nullptr || module->origin == Origin::engine || key.size() == depth_) continue;
    key.push_back(address);
    stack.frames.push_back({module, address - 1 - module->load_bias});
  }
  const auto caller =
      std::ranges::find_if(stack.frames, [](const Frame& frame) { return frame.module->origin != Origin::plumbing; });
  if (caller != stack.frames.end()) stack.origin = caller->module->origin;
  return &stacks_.try_emplace(std::move(key), std::move(stack)).first->second;
}

}  // namespace gpucheck
