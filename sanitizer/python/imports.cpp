#include "python/imports.hpp"

#include <link.h>

#include <string_view>

#include "python/cpython.hpp"
#include "python/cupy_pool.hpp"

namespace gpucheck::python {

void symbol_wanted(void* library, const char* name) {
  if (!std::string_view(name).starts_with("PyInit_") || library == RTLD_DEFAULT || library == RTLD_NEXT) return;
  auto* const holds_gil = find_symbol<int()>("PyGILState_Check");
  const link_map* loaded = nullptr;
  if (holds_gil == nullptr || holds_gil() == 0 || !abi().complete || abi().PyErr_Occurred() != nullptr ||
      dlinfo(library, RTLD_DI_LINKMAP, &loaded) != 0) {
    return;
  }
  if (std::string_view(loaded->l_name).find("/cupy/cuda/memory.") != std::string_view::npos) watch_cupy_pools();
  abi().PyErr_Clear();
}

}  // namespace gpucheck::python
