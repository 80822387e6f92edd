#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "cuda/driver.hpp"
#include "watch/launch.hpp"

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
  std::atomic<bool> untraceable{false};
  std::once_flag filtered;
  bool is_wanted = true;
  std::atomic<const Stack*> captured_at{nullptr};
};

// The kernels of one context, which must be current. A Kernel is never freed, so its address identifies it.
class KernelTable {
 public:
  // `handle` may be a CUkernel. One that the driver does not know gives a kernel with no module.
  Kernel& find(CUfunction handle);
  // After an unload, the driver may reuse handles.
  void forget_handles();

 private:
  std::mutex mutex_;
  std::deque<Kernel> kernels_;
  std::unordered_map<CUfunction, Kernel*> by_handle_;
};

}  // namespace gpucheck::cuda
