// What a kernel's machine code says about its stack and the device's heap.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace gpucheck::cubin {

// Of one function, with the subroutines inside it.
struct StackSigns {
  explicit StackSigns(std::string_view code);

  bool has_frame = false;
  bool takes_address = false;  // in its frame, unlike code that only spills registers there
  bool calls = false;
  bool has_generic_access = false;
  std::optional<uint32_t> frame;  // for a kernel, its bytes, if the stack's pointer moves no more than that once
};

struct MemoryUse {
  enum class Stack : uint8_t { none, spills, indexes };
  // A grid that is launched from the device is not followed.
  enum class Heap : uint8_t { none, calls, calls_unseen };

  Stack stack = Stack::none;
  Heap heap = Heap::none;
  std::optional<uint32_t> frame;
};

}  // namespace gpucheck::cubin
