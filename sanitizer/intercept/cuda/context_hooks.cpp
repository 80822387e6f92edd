// The ends of contexts and modules, and the variables that modules hold.
#include "intercept/cuda/allocating.hpp"
#include "intercept/cuda/sampler.hpp"

namespace gpucheck::cuda {
namespace {

Guarded<std::map<CUdevice, CUcontext>>& primaries() {
  static auto* const handles = new Guarded<std::map<CUdevice, CUcontext>>;
  return *handles;
}

Context* known_context(CUcontext handle) {
  if (Contexts::get().exiting()) return nullptr;
  for (Context* context : Contexts::get().all()) {
    if (context->handle() == handle) return context;
  }
  return nullptr;
}

Context* primary_of(CUdevice device) {
  return known_context(primaries().with([&](auto& handles) { return handles[device]; }));
}

CUresult end_context(Call& call, Context* context) {
  if (context == nullptr) return call.forward();
  Contexts::get().settle(*context);
  // Stream-ordered memory outlives its context, so what the quarantine holds of it must really be freed.
  if (call.engine.lock_free.has_quarantine) {
    const ContextScope scope(context->handle());
    empty_quarantine(call.engine, *context);
  }
  const auto paused = pause_sampler();
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) Contexts::get().destroyed(*context, call.stack());
  return status;
}

// The oldest way counts a context's users, and PyCUDA ends its contexts so. Its maker is the first.
struct ExtraUsers : std::map<CUcontext, int> {};

CUresult destroy(Call& call, CUcontext handle) {
  process_wide<ExtraUsers>().with([&](ExtraUsers& users) { users.erase(handle); });
  return end_context(call, known_context(handle));
}

CUresult attach(Call& call, CUcontext* handle, unsigned /*flags*/) {
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) process_wide<ExtraUsers>().with([&](ExtraUsers& users) { ++users[*handle]; });
  return status;
}

CUresult detach(Call& call, CUcontext handle) {
  if (process_wide<ExtraUsers>().with([&](ExtraUsers& users) { return users[handle] == 0; }))
    return destroy(call, handle);
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) process_wide<ExtraUsers>().with([&](ExtraUsers& users) { --users[handle]; });
  return status;
}

CUresult reset_primary(Call& call, CUdevice device) { return end_context(call, primary_of(device)); }

CUresult retain_primary(Call& call, CUcontext* handle, CUdevice device) {
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) primaries().with([&](auto& handles) { handles[device] = *handle; });
  return status;
}

// At exit this is cudart tidying up, and what the program left behind has still leaked.
CUresult release_primary(Call& call, CUdevice device) {
  Context* context = primary_of(device);
  if (context == nullptr) return call.forward();
  call.engine.collect();
  const auto paused = pause_sampler();
  const CUresult status = call.forward();
  unsigned flags = 0;
  int active = 1;
  driver().cuDevicePrimaryCtxGetState(device, &flags, &active);
  if (status == CUDA_SUCCESS && active == 0) Contexts::get().destroyed(*context, call.stack());
  return status;
}

CUresult destroy_green(Call& call, CUgreenCtx /*context*/) {
  GreenContexts::get().were_used = true;
  const auto paused = pause_sampler();
  const CUresult status = call.forward();
  GreenContexts::get().forget();
  return status;
}

CUresult unload(Call& call, void* /*module_or_library*/) {
  if (Contexts::get().exiting()) return call.forward();
  call.engine.collect();
  const CUresult status = call.forward();
  for (Context* context : Contexts::get().all()) {
    context->kernels.forget_handles();
    context->tracer.forget_unloaded();
  }
  call.engine.tell(MemoryGone{[](const Allocation& buffer) { return buffer.allocator == Allocator::symbol; }});
  return status;
}

CUresult get_global(Call& call, CUdeviceptr* address, size_t* bytes, void* /*module_or_library*/, const char* name) {
  const CUresult status = call.forward();
  std::optional<Allocation> symbol =
      status == CUDA_SUCCESS && address != nullptr ? driver_memory(*address) : std::nullopt;
  if (!symbol || (bytes == nullptr && symbol->address != *address)) return status;

  symbol->address = *address;
  if (bytes != nullptr) symbol->bytes = *bytes;
  symbol->name = name;
  symbol->is_checked = true;
  symbol->backend = Contexts::get().current();
  call.engine.tell(VariableFound{std::move(*symbol)});
  return status;
}

}  // namespace

GPUCHECK_HOOK("cuCtxDestroy", "_v2", 4000, destroy);
GPUCHECK_HOOK("cuCtxAttach", "", 2000, attach);
GPUCHECK_HOOK("cuCtxDetach", "", 2000, detach);
GPUCHECK_HOOK("cuGreenCtxDestroy", "", 12040, destroy_green);
GPUCHECK_HOOK("cuDevicePrimaryCtxRetain", "", 7000, retain_primary);
GPUCHECK_HOOK("cuDevicePrimaryCtxRelease", "", 7000, release_primary);
GPUCHECK_HOOK("cuDevicePrimaryCtxRelease", "_v2", 11000, release_primary);
GPUCHECK_HOOK("cuDevicePrimaryCtxReset", "", 7000, reset_primary);
GPUCHECK_HOOK("cuDevicePrimaryCtxReset", "_v2", 11000, reset_primary);
GPUCHECK_HOOK("cuModuleUnload", "", 2000, unload);
GPUCHECK_HOOK("cuLibraryUnload", "", 12000, unload);
GPUCHECK_HOOK("cuModuleGetGlobal", "_v2", 3020, get_global);
GPUCHECK_HOOK("cuLibraryGetGlobal", "", 12000, get_global);

}  // namespace gpucheck::cuda
