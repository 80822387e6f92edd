#include "backend/cuda/patch_api.hpp"

#include <fmt/core.h>
#include <sanitizer_callbacks.h>
#include <sanitizer_patching.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "backend/cuda/embedded.hpp"
#include "backend/cuda/tracer_library.hpp"
#include "engine/base/hook_scope.hpp"
#include "engine/base/real_symbols.hpp"

GPUCHECK_EMBED(gpucheck_patches_image, GPUCHECK_PATCHES_FATBIN);
GPUCHECK_EMBED(gpucheck_inside_image, GPUCHECK_INSIDE_FATBIN);

namespace gpucheck::cuda {
namespace {

constexpr size_t kMaxKeptCubinBytes = 128 << 20;  // bounds the host memory that line tables take

struct Patch {
  Sanitizer_InstructionId instruction;
  const char* function;
};

// SANITIZER_INSTRUCTION_TMA_LOAD, which headers before 13.3 lack.
constexpr auto kTensorLoad = static_cast<Sanitizer_InstructionId>(43);

// An older library refuses or ignores the later rows.
constexpr auto kPatches = std::to_array<Patch>({
    {SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, "gpucheck_global_access"},
    {SANITIZER_INSTRUCTION_MEMCPY_ASYNC, "gpucheck_async_copy"},
    {SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED, "gpucheck_bulk_load"},
    {SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL, "gpucheck_bulk_store"},
    {SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL, "gpucheck_bulk_reduce"},
});
constexpr auto kStagingPatches = std::to_array<Patch>({
    {SANITIZER_INSTRUCTION_SHARED_MEMORY_ACCESS, "gpucheck_staged_access"},
    {SANITIZER_INSTRUCTION_LOCAL_MEMORY_ACCESS, "gpucheck_staged_access"},
});
// Each from here on takes the place of any row above for its instruction. Without one, there would be false alarms.
constexpr auto kInsidePatches = std::to_array<Patch>({
    {SANITIZER_INSTRUCTION_SHARED_MEMORY_ACCESS, "gpucheck_shared_access"},
    {SANITIZER_INSTRUCTION_MEMCPY_ASYNC, "gpucheck_copy_to_shared"},
    {SANITIZER_INSTRUCTION_MATRIX_MEMORY_ACCESS, "gpucheck_matrix_access"},
    {SANITIZER_INSTRUCTION_BARRIER, "gpucheck_barrier"},
    {SANITIZER_INSTRUCTION_SYNCWARP, "gpucheck_sync_warp"},
    {SANITIZER_INSTRUCTION_CUDA_BARRIER, "gpucheck_mbarrier"},
    {SANITIZER_INSTRUCTION_MEMCPY_ASYNC_BARRIER, "gpucheck_copies_arrive"},
    {SANITIZER_INSTRUCTION_PIPELINE_COMMIT, "gpucheck_commit_copies"},
    {SANITIZER_INSTRUCTION_PIPELINE_WAIT, "gpucheck_wait_for_copies"},
});
constexpr Patch kLocalPatch{SANITIZER_INSTRUCTION_LOCAL_MEMORY_ACCESS, "gpucheck_local_access"};
constexpr auto kHeapPatches = std::to_array<Patch>({
    {SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, "gpucheck_global_or_heap_access"},
    {SANITIZER_INSTRUCTION_DEVICE_SIDE_MALLOC, "gpucheck_malloc"},
    {SANITIZER_INSTRUCTION_DEVICE_ALIGNED_MALLOC, "gpucheck_malloc"},
    {SANITIZER_INSTRUCTION_DEVICE_SIDE_FREE, "gpucheck_free"},
});

thread_local void* launch_data = nullptr;

class SanitizerApi : public PatchApi {
 public:
  SanitizerApi(void* library, bool reads_insides) : library_(library), reads_insides_(reads_insides) {}

  std::string subscribe() {
    if (!complete_) return "its library lacks a function that gpucheck needs; it is too old";
    const SanitizerResult status = subscribe_(&subscriber_, on_callback, this);
    if (status == SANITIZER_ERROR_MAX_LIMIT_REACHED) return "a profiler or another checker is already attached";
    if (status != SANITIZER_SUCCESS) return fmt::format("sanitizerSubscribe failed with error {}", int{status});
    enable_(1, subscriber_, SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_MODULE_LOADED);
    enable_(1, subscriber_, SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING);
    enable_domain_(1, subscriber_, SANITIZER_CB_DOMAIN_RUNTIME_API);
    tracer_is_subscribed = true;
    return {};
  }

  bool add_patches(CUcontext context) override {
    const std::lock_guard lock(patch_mutex_);
    return subscriber_ != nullptr && add_patches_(gpucheck_patches_image, context) == SANITIZER_SUCCESS;
  }

  bool add_inside_patches(CUcontext context) override {
    const std::lock_guard lock(patch_mutex_);
    return subscriber_ != nullptr && add_patches_(gpucheck_inside_image, context) == SANITIZER_SUCCESS;
  }

  bool patch(CUmodule module, Patches patches) override {
    const std::lock_guard lock(patch_mutex_);
    std::vector<Patch> special;
    if (patches.inside) special.assign(kInsidePatches.begin(), kInsidePatches.end());
    if (patches.local) special.push_back(kLocalPatch);
    if (patches.heap) special.insert(special.end(), kHeapPatches.begin(), kHeapPatches.end());
    const auto is_replaced = [&](const Patch& patch) {
      return std::ranges::count(special, patch.instruction, &Patch::instruction) != 0;
    };
    for (const Patch& patch : special) {
      if (patch_instructions_(patch.instruction, module, patch.function) != SANITIZER_SUCCESS) return false;
    }
    if (patches.entries &&
        patch_instructions_(SANITIZER_INSTRUCTION_BLOCK_ENTER, module, "gpucheck_block_entry") != SANITIZER_SUCCESS) {
      return false;
    }
    for (const Patch& patch : std::span(kPatches).first(patches.accesses ? kPatches.size() : 0)) {
      if (is_replaced(patch)) continue;
      const SanitizerResult status = patch_instructions_(patch.instruction, module, patch.function);
      if (status != SANITIZER_SUCCESS && &patch == kPatches.data()) return false;
    }
    for (const Patch& patch : std::span(kStagingPatches).first(patches.staging ? kStagingPatches.size() : 0)) {
      if (is_replaced(patch)) continue;
      if (patch_instructions_(patch.instruction, module, patch.function) != SANITIZER_SUCCESS) return false;
    }
    if (patches.tiles) patch_instructions_(kTensorLoad, module, "gpucheck_tensor_load");
    return patch_module_(module) == SANITIZER_SUCCESS;
  }

  void unpatch(CUmodule module) override {
    const std::lock_guard lock(patch_mutex_);
    unpatch_module_(module);
  }

  void unsubscribe() override {
    const std::scoped_lock lock(patch_mutex_, tracing_mutex_);
    tracer_is_subscribed = false;
    unsubscribe_(std::exchange(subscriber_, nullptr));
    // The library keeps the driver's place until it is unloaded.
    dlclose(library_);
  }

  void prune_callbacks() override {
    const std::lock_guard lock(tracing_mutex_);
    for (Sanitizer_CallbackId id = 0; id < runtime_calls_.size() && subscriber_ != nullptr; ++id) {
      if (runtime_calls_[id] != Interest::none) continue;
      enable_(0, subscriber_, SANITIZER_CB_DOMAIN_RUNTIME_API, id);
      runtime_calls_[id] = Interest::settled;
    }
  }

  bool launch_with(void* data, const std::function<bool()>& launch) override {
    set_launch_data(data);
    const bool launched = launch();
    set_launch_data(nullptr);
    return launched;
  }

  std::shared_ptr<LoadedModule> module(CUmodule module) override {
    const std::lock_guard lock(modules_mutex_);
    const auto found = modules_.find(module);
    return found != modules_.end() ? found->second : nullptr;
  }

  std::optional<CodeRange> code_range(CUmodule module, const std::string& function) override {
    CodeRange range{};
    const std::lock_guard lock(tracing_mutex_);
    const bool found = subscriber_ != nullptr &&
                       code_range_(module, function.c_str(), &range.begin, &range.bytes) == SANITIZER_SUCCESS;
    return found ? std::optional(range) : std::nullopt;
  }

 private:
  template <class Function>
  Function* load(const char* name) {
    void* function = real_dlsym()(library_, name);
    complete_ &= function != nullptr;
    return reinterpret_cast<Function*>(function);
  }

  // These callbacks would slow down every launch, so they are on only while some thread needs them.
  void set_launch_data(void* data) {
    launch_data = data;
    const std::lock_guard lock(tracing_mutex_);
    threads_tracing_ += data != nullptr ? 1 : -1;
    const uint32_t is_on = threads_tracing_ > 0 ? 1 : 0;
    enable_(is_on, subscriber_, SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CBID_LAUNCH_BEGIN);
    enable_(is_on, subscriber_, SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN);
  }

  static void on_callback(void* self, Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id, const void* data) {
    auto& api = *static_cast<SanitizerApi*>(self);
    if (domain == SANITIZER_CB_DOMAIN_LAUNCH) {
      api.give_data(*static_cast<const Sanitizer_LaunchData*>(data));
    } else if (domain == SANITIZER_CB_DOMAIN_GRAPHS) {
      const auto& node = *static_cast<const Sanitizer_GraphNodeLaunchData*>(data);
      if (node.nodeType == CU_GRAPH_NODE_TYPE_KERNEL) api.give_data(node.launchData);
    } else if (domain == SANITIZER_CB_DOMAIN_RESOURCE) {
      api.on_module(id == SANITIZER_CBID_RESOURCE_MODULE_LOADED,
                    *static_cast<const Sanitizer_ResourceModuleData*>(data));
    } else if (domain == SANITIZER_CB_DOMAIN_RUNTIME_API) {
      const auto& call = *static_cast<const Sanitizer_CallbackData*>(data);
      const auto* error = static_cast<const int*>(call.functionReturnValue);
      if (id < api.runtime_calls_.size() &&
          api.runtime_calls_[id].load(std::memory_order_relaxed) == Interest::unknown) {
        api.runtime_calls_[id] = is_runtime_call_wanted(call.functionName) ? Interest::settled : Interest::none;
      }
      if (call.callbackSite == SANITIZER_API_ENTER) {
        runtime_call_begins();
      } else if (error != nullptr && *error != 0) {
        runtime_call_failed(call.functionName, *error);
      }
    }
  }

  void give_data(const Sanitizer_LaunchData& launch) const {
    if (launch_data != nullptr) set_launch_data_(launch.hLaunch, launch.function, launch.hStream, launch_data);
  }

  void on_module(bool loaded, const Sanitizer_ResourceModuleData& event) {
    const HookScope scope;
    const std::lock_guard lock(modules_mutex_);
    if (const auto old = modules_.extract(event.module)) kept_bytes_ -= old.mapped()->cubin.size();
    if (!loaded) return;
    auto module = modules_[event.module] = std::make_shared<LoadedModule>(LoadedModule{event.context});
    const std::span<const char> image(event.pCubin, event.pCubin != nullptr ? event.cubinSize : 0);
    module->blind_exchanges = cubin::blind_exchanges(image);
    module->flows = cubin::Flows(image);
    if (reads_insides_) module->insides = cubin::Insides(image, module->flows);
    module->memory_uses = cubin::MemoryUses(image);
    if (module->memory_uses.has_heap_calls()) heap_is_imported = true;
    module->marks_unused_lanes = cubin::marks_unused_lanes(image);
    if (kept_bytes_ + image.size() > kMaxKeptCubinBytes || !cubin::has_line_table(image)) return;
    module->cubin.assign(image.begin(), image.end());
    kept_bytes_ += image.size();
  }

#define GPUCHECK_FUNCTION(member, name) decltype(&(name)) member = load<decltype(name)>(#name)
  void* library_;
  bool reads_insides_;
  bool complete_ = true;
  GPUCHECK_FUNCTION(subscribe_, sanitizerSubscribe);
  GPUCHECK_FUNCTION(unsubscribe_, sanitizerUnsubscribe);
  GPUCHECK_FUNCTION(enable_, sanitizerEnableCallback);
  GPUCHECK_FUNCTION(enable_domain_, sanitizerEnableDomain);
  GPUCHECK_FUNCTION(add_patches_, sanitizerAddPatches);
  GPUCHECK_FUNCTION(patch_instructions_, sanitizerPatchInstructions);
  GPUCHECK_FUNCTION(patch_module_, sanitizerPatchModule);
  GPUCHECK_FUNCTION(unpatch_module_, sanitizerUnpatchModule);
  GPUCHECK_FUNCTION(set_launch_data_, sanitizerSetLaunchCallbackData);
  GPUCHECK_FUNCTION(code_range_, sanitizerGetFunctionPcAndSize);
#undef GPUCHECK_FUNCTION

  // A framework calls cudaGetDevice and the like many times for each launch.
  enum class Interest : uint8_t { unknown, none, settled };
  std::array<std::atomic<Interest>, 1024> runtime_calls_{};

  Sanitizer_SubscriberHandle subscriber_ = nullptr;
  std::mutex patch_mutex_;
  std::mutex modules_mutex_;
  std::unordered_map<CUmodule, std::shared_ptr<LoadedModule>> modules_;
  size_t kept_bytes_ = 0;
  std::mutex tracing_mutex_;
  int threads_tracing_ = 0;
};

}  // namespace

PatchApi* load_patch_api(const Options& options, std::string& reason) {
  void* library = open_tracer_library(options.tracer_library, driver().runs_cuda_13, reason);
  if (library == nullptr) return nullptr;
  auto api = std::make_unique<SanitizerApi>(library, checks_inside(options));
  reason = api->subscribe();
  return reason.empty() ? api.release() : nullptr;
}

}  // namespace gpucheck::cuda
