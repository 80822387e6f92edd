// The GPU code inside a binary, read from the headers of its fat binaries.
#pragma once

#include <compare>
#include <set>
#include <string>
#include <string_view>

namespace gpucheck::doctor {

struct CudaVersion {
  int major = 0;  // 0: unknown
  int minor = 0;

  auto operator<=>(const CudaVersion&) const = default;
  std::string text() const;
};

struct Architecture {
  bool is_ptx = false;
  int capability = 0;  // 86 for 8.6
  char variant = 0;    // 'a' for exactly this GPU, 'f' for its family
  CudaVersion needs;   // the oldest driver that can compile this PTX

  auto operator<=>(const Architecture&) const = default;
  bool suits(int gpu_capability) const;
};

struct DeviceCode {
  std::set<Architecture> architectures;
  int toolkit_major = 0;  // the newest that is known to have built any of it

  // Adds every fat binary in `bytes`. Whatever is damaged, or something else, is passed over.
  void scan(std::string_view bytes);
  // "sm_80, sm_90a, compute_90".
  std::string text() const;
};

}  // namespace gpucheck::doctor
