// A JIT compiler registers its unwind tables with the program's libgcc, and the engine has a copy of its own. The
// linker sends that copy's look-ups here.
#include "intercept/julia/generated_code.hpp"

#include <atomic>

#include "engine/base/real_symbols.hpp"

namespace gpucheck::julia {
namespace {

using FindUnwindEntry = const void*(void* pc, void* bases);

constinit std::atomic<FindUnwindEntry*> find_in_programs_tables{nullptr};

}  // namespace

FindUnwindEntry find_in_modules __asm__("__real__Unwind_Find_FDE");
FindUnwindEntry find_unwind_entry __asm__("__wrap__Unwind_Find_FDE");

[[gnu::used]] const void* find_unwind_entry(void* pc, void* bases) {
  const void* entry = find_in_modules(pc, bases);
  FindUnwindEntry* const other = find_in_programs_tables;
  return entry == nullptr && other != nullptr ? other(pc, bases) : entry;
}

bool unwind_generated_code() {
  void* libgcc = dlopen("libgcc_s.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (libgcc == nullptr) return false;
  find_in_programs_tables = reinterpret_cast<FindUnwindEntry*>(real_dlsym()(libgcc, "_Unwind_Find_FDE"));
  return find_in_programs_tables != nullptr;
}

}  // namespace gpucheck::julia
