#pragma once

#include <optional>

#include "engine/base/extent.hpp"
#include "engine/base/stacks.hpp"

namespace gpucheck {

// An upload to a device buffer or a download from it, and what has become of those bytes since.
struct CopyRecord {
  Extent extent;
  const Stack* stack = nullptr;
  bool is_upload = false;
  std::optional<uint64_t> content;  // a hash of every byte, with the size and the device
  bool intact = true;               // nothing can have written to the buffer
  bool live = true;
  bool unread = false;
  uint64_t launches = 0;
  uint64_t unseen_launches = 0;    // these two count those that had been made before it
  uint64_t* counted_in = nullptr;  // a count of needless copies, from which it is taken back if it is then changed
};

}  // namespace gpucheck
