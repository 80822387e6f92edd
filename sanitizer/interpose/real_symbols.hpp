// The functions that the engine's exports hide.
#pragma once

#include <dlfcn.h>

#include <atomic>

#define GPUCHECK_EXPORT extern "C" __attribute__((visibility("default")))

namespace gpucheck {

using Dlsym = void* (*)(void*, const char*);

Dlsym real_dlsym();

bool is_in_engine(const void* address);

// Looks `name` up in the library that holds `address` and in its dependencies, but never finds the engine's own.
void* symbol_near(const void* address, const char* name);

// The next definition of a C library function, looked up on first use.
template <class Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  Function* get() {
    Function* function = function_.load(std::memory_order_relaxed);
    if (function == nullptr) {
      function = reinterpret_cast<Function*>(real_dlsym()(RTLD_NEXT, name_));
      function_.store(function, std::memory_order_relaxed);
    }
    return function;
  }

  template <class... Arguments>
  auto operator()(Arguments... arguments) {
    return get()(arguments...);
  }

 private:
  const char* name_;
  std::atomic<Function*> function_{nullptr};
};

}  // namespace gpucheck
