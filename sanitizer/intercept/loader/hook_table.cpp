#include "intercept/loader/hook_table.hpp"

#include "engine/base/real_symbols.hpp"

extern "C" {
// Set by the linker, and absent from a build without CUDA.
[[gnu::weak, gnu::visibility("hidden")]] extern const gpucheck::HookEntry __start_gpucheck_hooks[];  // NOLINT
[[gnu::weak, gnu::visibility("hidden")]] extern const gpucheck::HookEntry __stop_gpucheck_hooks[];   // NOLINT
}

namespace gpucheck {

std::span<const HookEntry> hook_table() { return {__start_gpucheck_hooks, __stop_gpucheck_hooks}; }

const HookEntry* hook_for(std::string_view symbol) {
  if (!symbol.starts_with("cu")) return nullptr;
  for (const HookEntry& entry : hook_table()) {
    if (symbol == entry.hook->symbol) return &entry;
  }
  return nullptr;
}

void* Hook::find_real(const void* caller) const {
  // The caller's own dependencies come first: two versions of cuBLAS may be loaded, each privately.
  void* found = symbol_near(caller, symbol);
  if (found == nullptr) found = real.load();
  return found != nullptr ? found : real_dlsym()(RTLD_NEXT, symbol);
}

void* Hook::load_real() const {
  void* handle = dlopen(library, RTLD_LAZY);
  return handle != nullptr ? real_dlsym()(handle, symbol) : nullptr;
}

}  // namespace gpucheck
