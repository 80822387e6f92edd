#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/cuda/driver.hpp"
#include "engine/base/cubin.hpp"
#include "engine/base/known_kernels.hpp"
#include "engine/probes/launch.hpp"

namespace gpucheck::cuda {

struct Kernel {
  struct Parameter {
    size_t offset;
    size_t bytes;
  };

  // Reads either form in which a launch passes its arguments.
  void read_arguments(void* const* values, void* const* extra, Arguments& arguments) const;

  CUfunction function = nullptr;
  CUmodule module = nullptr;
  std::string name;
  std::vector<Parameter> parameters;
  bool has_private_memory = false;  // static shared memory, or local memory
  bool needs_clusters = false;
  KernelKind kind = KernelKind::ordinary;
  std::once_flag read_types;
  KernelTypes types;
  std::once_flag read_flow;
  cubin::Flow flow;
  std::once_flag read_memory_use;
  cubin::MemoryUse memory_use;
  std::atomic<bool> untraceable{false};
  std::atomic<bool> was_traced{false};
  std::once_flag filtered;
  bool is_wanted = true;
  std::atomic<const Stack*> captured_at{nullptr};
};

inline const Kernel& kernel_of(const InsideShape& shape) { return *static_cast<const Kernel*>(shape.kernel); }

struct Geometry {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  bool is_plain = true;  // not cooperative, in clusters or overlapped, and with nothing that is to happen only once
  bool has_clusters = false;

  uint64_t blocks() const { return uint64_t{grid[0]} * grid[1] * grid[2]; }
  uint64_t threads() const { return uint64_t{block[0]} * block[1] * block[2]; }
};

// The kernels of one context, which must be current. A Kernel is never freed, so its address identifies it.
class KernelTable {
 public:
  // `handle` may be a CUkernel. One that the driver does not know gives a kernel with no module.
  Kernel& find(CUfunction handle);
  // After an unload, the driver may reuse handles.
  void forget_handles();

 private:
  using Handles = std::unordered_map<CUfunction, Kernel*>;
  using Entry = Handles::value_type;
  static constexpr int kRecentBits = 10;       // room for the kernels of one step
  static constexpr size_t kMaxForgotten = 16;  // no reader is this many unloads behind

  std::array<std::atomic<const Entry*>, 1 << kRecentBits> recent_{};  // read without the lock
  std::mutex mutex_;
  std::deque<Kernel> kernels_;
  Handles by_handle_;
  std::deque<Handles> forgotten_;
};

}  // namespace gpucheck::cuda
