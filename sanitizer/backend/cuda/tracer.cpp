#include "backend/cuda/tracer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/cuda/job_runner.hpp"
#include "backend/cuda/waiting.hpp"
#include "engine/base/cubin.hpp"
#include "engine/probes/trace_tensor.hpp"

namespace gpucheck::cuda {
namespace {

constexpr std::chrono::milliseconds kGateLimit{200};  // its holder may be stuck behind a full queue
constexpr const char* kBusyNote =
    "Some launches were not traced, because the device stayed busy with earlier work or a stream was being captured.";

bool knows_layout_of_tensor_maps(CUdeviceptr address) {
  constexpr std::array<cuuint64_t, 3> kSizes = {100, 50, 9};
  constexpr std::array<cuuint64_t, 2> kStrides = {512, 1ULL << 37};
  constexpr std::array<cuuint32_t, 3> kTile = {16, 8, 2};
  constexpr std::array<cuuint32_t, 3> kSteps = {1, 3, 1};
  CUtensorMap encoded{};
  if (driver().cuTensorMapEncodeTiled(&encoded, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 3, pointer_to(address), kSizes.data(),
                                      kStrides.data(), kTile.data(), kSteps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                      CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
    return false;
  }
  trace::TensorMap map{};
  std::memcpy(&map, &encoded, sizeof map);
  bool agrees = map.address() == address && map.rank() == 3 && map.element_bytes() == 2 && !map.is_interleaved();
  for (uint32_t axis = 0; axis < 3; ++axis) {
    agrees &= map.size(axis) == static_cast<int64_t>(kSizes[axis]) && map.tile(axis) == kTile[axis] &&
              map.step(axis) == kSteps[axis] && (axis == 0 || map.stride(axis) == kStrides[axis - 1]);
  }
  return agrees;
}

}  // namespace

Tracer::Tracer(PatchApi* api, CUcontext context, Engine& engine, Journal& journal,
               std::function<bool()> wait_until_idle)
    : api_(api), context_(context), engine_(engine), journal_(journal), wait_until_idle_(std::move(wait_until_idle)) {
  if (api_ == nullptr || api_->add_patches(context)) return;
  api_ = nullptr;
  journal.tracer(false, "NVIDIA's Sanitizer API refused this device, or was loaded after its context was made");
}

void Tracer::learn_abilities(KernelTable& kernels, CUstream stream, CUdeviceptr scratch) {
  if (api_ == nullptr) return;
  abilities_.reads_tensor_maps = knows_layout_of_tensor_maps(scratch);

  CUfunction function = nullptr;
  if (load_own_kernel("gpucheck_zero_fill", function) != CUDA_SUCCESS) return;
  uint32_t bytes = 4;
  const TraceRegion source{scratch, scratch + bytes, scratch + kChunkBytes};
  std::array<void*, 2> arguments{&scratch, &bytes};
  abilities_.knows_zero_fill = true;
  const auto ticket =
      captures != 0 ? nullptr : trace(stream, std::array{&kernels.find(function)}, {{&source, 1}}, false, [&] {
        return driver().cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr) ==
               CUDA_SUCCESS;
      });
  abilities_.knows_zero_fill =
      ticket && engine_.lock_free.waits.wait_for(*ticket) && ticket->result().regions[0].chunks_read != 0;
  try_unpatch_all();
}

bool Tracer::can_trace(const Kernel& kernel) const {
  return api_ != nullptr && kernel.module != nullptr && !kernel.untraceable && !tracing_stopped;
}

std::shared_ptr<TraceTicket> Tracer::trace(CUstream stream, std::span<Kernel* const> kernels,
                                           const TraceRequest& request, bool alone,
                                           const std::function<bool()>& launch) {
  const std::unique_lock gate(gate_, kGateLimit);
  if (tracing_stopped) return nullptr;
  const auto needs_patch = [&](const Kernel* kernel) {
    const auto known = patched_.find(kernel->module);
    return known == patched_.end() || (request.extras.staging && !known->second.staging) ||
           (request.extras.tiles && !known->second.tiles);
  };
  if (!gate || captures != 0 || ((alone || std::ranges::any_of(kernels, needs_patch)) && !wait_until_idle_())) {
    engine_.reporter.note(kBusyNote);
    return nullptr;
  }
  for (Kernel* kernel : kernels) {
    if (!needs_patch(kernel)) continue;
    const std::shared_ptr<LoadedModule> module = api_->module(kernel->module);
    if (patched_.erase(kernel->module) != 0) api_->unpatch(kernel->module);
    if (!module || module->context != context_ || !api_->patch(kernel->module, request.extras)) {
      kernel->untraceable = true;
      engine_.reporter.note("Some kernels could not be patched, and were not traced.");
      return nullptr;
    }
    patched_[kernel->module] = request.extras;
  }
  TraceSettings settings = abilities_;
  settings.is_cast = request.is_cast;
  settings.reads_tensor_maps &= request.extras.tiles;
  return buffers_.run(stream, request.regions, settings, {*api_, journal_, kernels}, [&](void* data) {
    api_->set_launch_data(data);
    const bool launched = launch();
    api_->set_launch_data(nullptr);
    return launched;
  });
}

void Tracer::unpatch_all() {
  for (const auto& [module, extras] : std::exchange(patched_, {})) api_->unpatch(module);
}

void Tracer::try_unpatch_all() {
  const std::unique_lock gate(gate_, engine_.lock_free.waits.is_spent() ? std::chrono::milliseconds(0) : kGateLimit);
  if (gate) try_unpatch_all_under_gate();
}

void Tracer::try_unpatch_all_under_gate() {
  if (!patched_.empty() && captures == 0 && wait_until_idle_()) unpatch_all();
}

std::shared_lock<Tracer::Gate> Tracer::admit(CUmodule module) {
  std::shared_lock gate(gate_);
  if (patched_.contains(module)) {
    gate.unlock();
    try_unpatch_all();
    gate.lock();
  }
  return gate;
}

std::shared_lock<Tracer::Gate> Tracer::admit_graph(const std::vector<Kernel*>* kernels) {
  const auto is_patched = [this](const Kernel* kernel) { return patched_.contains(kernel->module); };
  for (std::shared_lock gate(gate_);; gate.lock()) {
    if (patched_.empty() || (kernels != nullptr && std::ranges::none_of(*kernels, is_patched))) return gate;
    gate.unlock();
    // The one wait without a limit: to go on would kill the context.
    const std::unique_lock exclusive(gate_);
    unpatch_all();
  }
}

bool Tracer::launch_if_patched(const std::vector<Kernel*>& kernels, const std::function<bool()>& launch) {
  const auto are_on = [&] {
    return !patched_.empty() &&
           std::ranges::any_of(kernels, [this](const Kernel* kernel) { return patched_.contains(kernel->module); });
  };
  if (const std::shared_lock gate(gate_); !are_on()) return false;
  const std::unique_lock gate(gate_);
  try_unpatch_all_under_gate();
  if (!are_on()) return false;
  api_->set_launch_data(pointer_to(kNoTraceData));
  const bool launched = launch();
  api_->set_launch_data(nullptr);
  return launched;
}

std::unique_lock<Tracer::Gate> Tracer::exclude_tracing() {
  std::unique_lock gate(gate_, 2 * std::chrono::duration_cast<std::chrono::milliseconds>(WaitLimit::kLongest));
  if (gate) try_unpatch_all_under_gate();
  return gate;
}

void Tracer::stop() {
  const std::unique_lock gate(gate_);
  unpatch_all();
}

void Tracer::forget_unloaded() {
  const std::unique_lock gate(gate_);
  std::erase_if(patched_, [this](const auto& patched) { return !api_->module(patched.first); });
}

}  // namespace gpucheck::cuda
