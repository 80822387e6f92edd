// Why a machine, or a binary on it, can run no GPU code. `gpucheck doctor` and cuda-error findings say it alike.
#pragma once

#include <string_view>

namespace gpucheck::setup {

struct Cause {
  std::string_view name;
  std::string_view meaning;
  std::string_view fix;
};

inline constexpr Cause kNoGpu{
    "no-gpu", "This machine has no NVIDIA GPU.",
    "use a machine with one, or pass one through to this virtual machine. The runtime's CPU device needs none."};
inline constexpr Cause kNoDriver{
    "no-driver", "No working NVIDIA driver was found.",
    "install NVIDIA's driver and reboot. Start a container with --gpus all. Keep the toolkit's stubs folder off "
    "LD_LIBRARY_PATH."};
inline constexpr Cause kMismatchedDriver{
    "mismatched-driver", "The driver's library does not fit its kernel module or this GPU.",
    "reboot if the driver was upgraded, and take any cuda-compat folder off the library path."};
inline constexpr Cause kOldDriver{"old-driver", "The driver is too old for the CUDA version in use.",
                                  "upgrade the driver, or build with a CUDA version that it supports."};
inline constexpr Cause kHiddenGpu{"hidden-gpu", "CUDA_VISIBLE_DEVICES hides every GPU.",
                                  "unset CUDA_VISIBLE_DEVICES, or give it indexes that `nvidia-smi -L` lists."};
inline constexpr Cause kNoCode{
    "no-code", "There is no code for this GPU's compute capability.",
    "build for this GPU, for example with nvcc -arch=native, or install a build that includes it."};

// The cause behind a CUresult or a cudaError_t, which agree on these numbers. Null if the setup is not to blame.
constexpr const Cause* cause_of(int status, bool visible_devices_is_set) {
  switch (status) {
    case 34: return &kNoDriver;  // the toolkit's stub was loaded
    case 35:                     // insufficient driver
    case 36:                     // the call requires a newer driver
    case 222: return &kOldDriver;
    case 100: return visible_devices_is_set ? &kHiddenGpu : &kNoGpu;
    case 209: return &kNoCode;
    case 803:
    case 804: return &kMismatchedDriver;
    default: return nullptr;
  }
}

}  // namespace gpucheck::setup
