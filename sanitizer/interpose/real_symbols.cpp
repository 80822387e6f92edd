#include "interpose/real_symbols.hpp"

extern "C" {
// Set by the linker.
extern const char __ehdr_start[];                                // NOLINT
extern const char _end[] __attribute__((visibility("hidden")));  // NOLINT
}

namespace gpucheck {

Dlsym real_dlsym() {
  static std::atomic<void*> found{nullptr};
  void* function = found.load(std::memory_order_relaxed);
  if (function == nullptr) {
    // The oldest version, which every glibc has; asking for one that is missing would call malloc for the message.
    function = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    found.store(function, std::memory_order_relaxed);
  }
  return reinterpret_cast<Dlsym>(function);
}

bool is_in_engine(const void* address) { return address >= __ehdr_start && address < _end; }

void* symbol_near(const void* address, const char* name) {
  Dl_info library{};
  if (dladdr(address, &library) == 0) return nullptr;
  void* handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  void* symbol = handle != nullptr ? real_dlsym()(handle, name) : nullptr;
  if (handle != nullptr) dlclose(handle);
  return is_in_engine(symbol) ? nullptr : symbol;
}

}  // namespace gpucheck
