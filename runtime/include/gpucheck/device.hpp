// A place that holds memory and runs kernels: a CUDA GPU, or the CPU device.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gpucheck/error.hpp"

namespace gpucheck {

class Device {
 public:
  // The CPU device's memory faults when the host touches it, as a GPU's does. There are four, each with its own.
  static Device cpu(int index = 0, Location where = Location::here());
  // Throws, and says why, if there is no such GPU.
  static Device cuda(int index = 0, Location where = Location::here());
  // The first GPU. Without one it is the CPU device, and the first call says so on stderr.
  static Device preferred();
  // "cpu", "cuda", "cuda:1", or "auto" for preferred().
  static Device named(std::string_view name, Location where = Location::here());

  bool is_cuda() const { return is_cuda_; }
  int index() const { return index_; }
  std::string name() const;         // "cuda:0"
  std::string description() const;  // "cuda:0 (NVIDIA H100)"

  size_t free_bytes() const;

  bool operator==(const Device&) const = default;

 private:
  template <class T>
  friend class View;  // An empty view needs some device.
  constexpr Device(bool is_cuda, int index) : is_cuda_(is_cuda), index_(index) {}

  bool is_cuda_;
  int index_;
};

// The CPU device, then each GPU.
std::vector<Device> available_devices();

}  // namespace gpucheck
