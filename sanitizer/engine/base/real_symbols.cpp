#include "engine/base/real_symbols.hpp"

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
    // The oldest version, which every glibc has; asking for one that is missing would call malloc for the message. So
    // the search starts at the front, since the library may be ahead of the engine.
    function = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5");
    if (!in_same_library(function, reinterpret_cast<void*>(&dlvsym)))
      function = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    found.store(function, std::memory_order_relaxed);
  }
  return reinterpret_cast<Dlsym>(function);
}

Dlsym next_dlsym() {
  static constinit Next<void*(void*, const char*)> next{"dlsym"};
  return next.get();
}

void* next_symbol(const char* name) {
  if (void* next = real_dlsym()(RTLD_NEXT, name)) return next;
  // The C library is ahead of the engine. This also clears the error.
  void* first = real_dlsym()(RTLD_DEFAULT, name);
  return is_in_engine(first) ? nullptr : first;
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

bool in_same_library(const void* one, const void* other) {
  Dl_info first{};
  Dl_info second{};
  return dladdr(one, &first) != 0 && dladdr(other, &second) != 0 && first.dli_fbase == second.dli_fbase;
}

void pin_library(const void* address) {
  if (Dl_info library{}; dladdr(address, &library) != 0) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

}  // namespace gpucheck
