// NVIDIA's Sanitizer API, loaded at run time. Only its implementation needs NVIDIA's header.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/cuda/driver.hpp"
#include "engine/base/cubin.hpp"
#include "engine/probes/launch.hpp"
#include "protocol/options.hpp"

namespace gpucheck::cuda {

struct LoadedModule {
  CUcontext context = nullptr;
  std::vector<char> cubin;  // kept only if it has line information
  std::string saved_as;
  cubin::Places blind_exchanges;
  cubin::Flows flows;
  cubin::Insides insides;  // only if they are checked
  cubin::MemoryUses memory_uses;
  bool was_patched = false;
  bool marks_unused_lanes = false;
};

class PatchApi {
 public:
  struct CodeRange {
    uint64_t begin;
    uint64_t bytes;
  };

  virtual ~PatchApi() = default;

  // The next four wait for the whole context, and must not be called from a callback of the API.
  virtual bool add_patches(CUcontext context) = 0;
  virtual bool add_inside_patches(CUcontext context) = 0;
  virtual bool patch(CUmodule module, Patches patches) = 0;
  virtual void unpatch(CUmodule module) = 0;

  // Frees the driver's one place for a tool. No module may be patched then, or later.
  virtual void unsubscribe() = 0;

  // Switches off the callbacks that have turned out to be of no use. It must not be called from one.
  virtual void prune_callbacks() = 0;

  // Gives `data` to the patches in whatever `launch` launches, and returns its result.
  virtual bool launch_with(void* data, const std::function<bool()>& launch) = 0;

  virtual std::shared_ptr<LoadedModule> module(CUmodule module) = 0;
  virtual std::optional<CodeRange> code_range(CUmodule module, const std::string& function) = 0;
};

inline constinit std::atomic<bool> tracer_is_subscribed{false};
// Whether any module so far may call malloc or free.
inline constinit std::atomic<bool> heap_is_imported{false};

// It must be called before the first context exists. On failure it gives null and sets `reason`.
PatchApi* load_patch_api(const Options& options, std::string& reason);

// The API reports cudart's calls, static or shared, to these.
bool is_runtime_call_wanted(std::string_view function);
void runtime_call_begins();
void runtime_call_failed(std::string_view function, int error);

}  // namespace gpucheck::cuda
