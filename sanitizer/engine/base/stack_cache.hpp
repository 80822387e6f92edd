#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/extent.hpp"
#include "engine/base/flat_map.hpp"

namespace gpucheck {

struct Stack;

// Unwinding takes microseconds. But from a given stack pointer, each return address fixes where the next one lies, so
// known stacks form a tree that can be walked by comparing slots. It belongs to one thread.
class StackCache {
 public:
  // A word of the stack, counted from the stack pointer, and what it held. Packed, since a walk is bound by memory.
  struct [[gnu::packed]] Slot {
    uint32_t word;
    Address value;

    bool operator==(const Slot& other) const { return word == other.word && value == other.value; }
  };

  // Reads a slot only if all before it have matched, so never beyond the stack's end.
  const Stack* find(const Address* stack_pointer) const;
  void insert(const Address* stack_pointer, std::span<const Slot> slots, const Stack* stack);

  bool is_full() const { return runs_.size() > kMaxSlots; }

 private:
  static constexpr size_t kMaxSlots = 1 << 21;  // 24 MiB for each thread at most

  // Slots with no fork between them lie side by side, so that their loads need not wait for each other.
  struct Node {
    Slot head;
    uint32_t run_begin;  // the slots after the head, in `runs_`
    uint32_t run_end;
    uint32_t child;
    uint32_t sibling;
    const Stack* stack;
  };

  void split(uint32_t index, uint32_t at);

  FlatMap<uint32_t> roots_;     // by stack pointer
  std::vector<Node> nodes_{1};  // index 0 means "none"
  std::vector<Slot> runs_;
};

}  // namespace gpucheck
