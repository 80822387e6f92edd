// The table of GPU entry points that the engine hooks. Each row is defined beside its handler.
#pragma once

#include <atomic>
#include <span>
#include <string_view>

namespace gpucheck {

struct Hook {
  const char* symbol;
  const char* base_name;  // as cuGetProcAddress knows it; null for a library other than the driver
  int since;              // the CUDA version that introduced this signature
  bool per_thread;        // a null stream means the thread's default stream
  const char* library;    // loaded as a last resort
  std::atomic<void*> real{nullptr};

  // The function that a call from `caller` would have reached without the engine, if it is loaded.
  void* find_real(const void* caller) const;
  void* load_real() const;
};

struct alignas(16) HookEntry {
  Hook* hook;
  void* thunk;
};

std::span<const HookEntry> hook_table();
const HookEntry* hook_for(std::string_view symbol);

}  // namespace gpucheck

// Adds a row and exports its symbol. The export is a jump in assembly, since CUDA's headers rename and redeclare these
// functions by version, and only some of the versions can be declared in one file.
#define GPUCHECK_DEFINE_HOOK(...) GPUCHECK_DEFINE_HOOK_WITH_ID(__COUNTER__, __VA_ARGS__)
#define GPUCHECK_DEFINE_HOOK_WITH_ID(...) GPUCHECK_DEFINE_NUMBERED_HOOK(__VA_ARGS__)
#define GPUCHECK_DEFINE_NUMBERED_HOOK(id, Thunk, handler, symbol, ...)                                           \
  static constinit ::gpucheck::Hook hook_##id{symbol, __VA_ARGS__};                                              \
  [[gnu::used, gnu::section("gpucheck_hooks")]] static ::gpucheck::HookEntry entry_##id __asm__("hook." symbol){ \
      &hook_##id, reinterpret_cast<void*>(&Thunk<handler, hook_##id>::call)};                                    \
  __asm__(".pushsection .text\n.globl " symbol "\n.type " symbol ", @function\n" symbol                          \
          ":\nendbr64\njmp *hook." symbol "+8(%rip)\n.size " symbol ", .-" symbol "\n.popsection")
