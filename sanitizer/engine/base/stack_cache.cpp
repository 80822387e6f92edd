#include "engine/base/stack_cache.hpp"

namespace gpucheck {

__attribute__((no_sanitize("address"))) const Stack* StackCache::find(const Address* stack_pointer) const {
  for (uint32_t index = roots_.get(address_of(stack_pointer)); index != 0;) {
    const Node& node = nodes_[index];
    if (stack_pointer[node.head.word] != node.head.value) {
      index = node.sibling;
      continue;
    }
    for (uint32_t at = node.run_begin; at != node.run_end; ++at) {
      if (stack_pointer[runs_[at].word] != runs_[at].value) return nullptr;
    }
    if (node.child == 0) return node.stack;
    index = node.child;
  }
  return nullptr;
}

void StackCache::insert(const Address* stack_pointer, std::span<const Slot> slots, const Stack* stack) {
  uint32_t parent = 0;
  const auto first_child = [&]() -> uint32_t& {
    return parent == 0 ? roots_[address_of(stack_pointer)] : nodes_[parent].child;
  };
  for (auto slot = slots.begin(); slot != slots.end();) {
    const Slot head = *slot++;
    uint32_t index = first_child();
    while (index != 0 && nodes_[index].head != head) index = nodes_[index].sibling;
    if (index == 0) {
      const auto run_begin = static_cast<uint32_t>(runs_.size());
      runs_.insert(runs_.end(), slot, slots.end());
      index = static_cast<uint32_t>(nodes_.size());
      nodes_.push_back({head, run_begin, static_cast<uint32_t>(runs_.size()), 0, first_child(), nullptr});
      first_child() = index;
    }
    uint32_t at = nodes_[index].run_begin;
    for (; at != nodes_[index].run_end && slot != slots.end() && runs_[at] == *slot; ++at) ++slot;
    if (at != nodes_[index].run_end) split(index, at);
    parent = index;
  }
  nodes_[parent].stack = stack;
}

void StackCache::split(uint32_t index, uint32_t at) {
  const Node whole = nodes_[index];
  nodes_[index].run_end = at;
  nodes_[index].child = static_cast<uint32_t>(nodes_.size());
  nodes_.push_back({runs_[at], at + 1, whole.run_end, whole.child, 0, whole.stack});
}

}  // namespace gpucheck
