#include "cuda/tracer.hpp"

#include <algorithm>
#include <utility>

#include "core/cubin.hpp"
#include "cuda/waiting.hpp"

namespace gpucheck::cuda {
namespace {

constexpr std::chrono::milliseconds kGateLimit{200};
constexpr const char* kBusyNote =
    "Some launches were not traced, because the device stayed busy with earlier work or a stream was being captured.";

}  // namespace

Tracer::Tracer(PatchApi* api, CUcontext context, Session& session, Journal& journal,
               std::function<bool()> wait_until_idle)
    : api_(api), context_(context), session_(session), journal_(journal), wait_until_idle_(std::move(wait_until_idle)) {
  if (api_ == nullptr || api_->add_patches(context)) return;
  api_ = nullptr;
  journal.tracer(false, "NVIDIA's Sanitizer API refused this device, or was loaded after its context was made");
}

bool Tracer::can_trace(const Kernel& kernel) const {
  return api_ != nullptr && kernel.module != nullptr && !kernel.untraceable && !tracing_stopped;
}

std::shared_ptr<TraceTicket> Tracer::trace(CUstream stream, std::span<Kernel* const> kernels,
                                           std::span<const TraceRegion> regions, bool alone,
                                           const std::function<bool()>& launch) {
  const std::unique_lock gate(gate_, kGateLimit);
  if (tracing_stopped) return nullptr;
  const auto needs_patch = [this](const Kernel* kernel) { return !patched_.contains(kernel->module); };
  if (!gate || captures != 0 || ((alone || std::ranges::any_of(kernels, needs_patch)) && !wait_until_idle_())) {
    session_.reporter.note(kBusyNote);
    return nullptr;
  }
  for (Kernel* kernel : kernels) {
    if (!needs_patch(kernel)) continue;
    const std::shared_ptr<LoadedModule> module = api_->module(kernel->module);
    if (!module || module->context != context_ || !api_->patch(kernel->module)) {
      kernel->untraceable = true;
      session_.reporter.note("Some kernels could not be patched, and were not traced.");
      return nullptr;
    }
    patched_.insert(kernel->module);
  }
  const auto locate_in_kernels = [this, all = std::vector(kernels.begin(), kernels.end())](uint64_t pc) {
    return locate(all, pc);
  };
  return buffers_.run(stream, session_.tags, regions, session_.patience, locate_in_kernels, [&](void* data) {
    api_->set_launch_data(data);
    const bool launched = launch();
    api_->set_launch_data(nullptr);
    return launched;
  });
}

void Tracer::unpatch_all() {
  for (CUmodule module : std::exchange(patched_, {})) api_->unpatch(module);
}

void Tracer::try_unpatch_all() {
  const std::unique_lock gate(gate_, session_.patience.is_spent() ? std::chrono::milliseconds(0) : kGateLimit);
  if (gate && !patched_.empty() && captures == 0 && wait_until_idle_()) unpatch_all();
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

std::unique_lock<Tracer::Gate> Tracer::exclude_tracing() {
  try_unpatch_all();
  return {gate_, 2 * std::chrono::duration_cast<std::chrono::milliseconds>(Patience::kLimit)};
}

void Tracer::stop() {
  const std::unique_lock gate(gate_);
  unpatch_all();
}

void Tracer::forget_unloaded() {
  const std::unique_lock gate(gate_);
  std::erase_if(patched_, [this](CUmodule module) { return !api_->module(module); });
}

KernelPlace Tracer::locate(std::span<Kernel* const> kernels, uint64_t pc) const {
  KernelPlace place{kernels.size() == 1 ? kernels[0]->name : "a kernel of a graph"};
  const auto try_function = [&](const Kernel& kernel, LoadedModule& module, const std::string& function) {
    const std::optional<PatchApi::CodeRange> code = api_->code_range(kernel.module, function);
    if (!code || pc - code->begin >= code->bytes) return false;
    if (module.saved_as.empty() && !module.cubin.empty()) module.saved_as = journal_.save_cubin(module.cubin);
    place.cubin = module.saved_as;
    place.function = function;
    place.offset = pc - code->begin;
    return true;
  };
  for (const Kernel* kernel : kernels) {
    const std::shared_ptr<LoadedModule> module = api_->module(kernel->module);
    if (!module || !try_function(*kernel, *module, kernel->name)) continue;
    place.name = kernel->name;
    return place;
  }
  // Under -G or separate compilation, device functions have code of their own.
  std::set<CUmodule> searched;
  for (const Kernel* kernel : kernels) {
    const std::shared_ptr<LoadedModule> module = api_->module(kernel->module);
    if (!module || !searched.insert(kernel->module).second) continue;
    for (const std::string& function : cubin::function_names(module->cubin)) {
      if (try_function(*kernel, *module, function)) return place;
    }
  }
  return place;
}

}  // namespace gpucheck::cuda
