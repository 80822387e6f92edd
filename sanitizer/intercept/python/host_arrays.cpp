#include "intercept/python/host_arrays.hpp"

#include <link.h>

#include "engine/base/hook_scope.hpp"
#include "intercept/libc/heap.hpp"
#include "intercept/python/cpython.hpp"
#include "intercept/python/frames.hpp"
#include "intercept/the_engine.hpp"

namespace gpucheck::python {
namespace {

// NumPy's public PyDataMem_Handler, and places in its table of C functions.
struct NumpyHandler {
  std::array<char, 127> name;
  uint8_t version;
  void* context;
  void* (*allocate)(void* context, size_t bytes);
  void* allocate_zeroed;
  void* reallocate;
  void (*release)(void* context, void* block, size_t bytes);
};
constexpr size_t kAbiVersion = 0;
constexpr size_t kFeatureVersion = 211;
constexpr size_t kDefaultHandler = 306;
constexpr unsigned kNewestAbi = 0x02000000;
constexpr unsigned kFirstWithHandlers = 0xF;  // NumPy 1.22
constexpr size_t kNumpyCacheLimit = 1024;

// Stacks are never freed, and recursive code can make a new one for every array.
constinit std::atomic<int64_t> new_stack_credit{20000};
constinit NumpyHandler numpy{};
constinit std::atomic<Address> tensor_allocator{0};
constinit std::atomic<uint64_t> tensor_allocator_bytes{0};

void* allocate_for_numpy(void* context, size_t bytes) {
  void* block = numpy.allocate(context, bytes);
  if (bytes < kNumpyCacheLimit) heap::reused(block, bytes);
  array_allocated(block, bytes);
  return block;
}

void release_for_numpy(void* context, void* block, size_t bytes) {
  heap::freed(block);
  numpy.release(context, block, bytes);
}

NumpyHandler* default_handler_of(const char* module_name) {
  Object* module = abi().PyDict_GetItemString(abi().PyImport_GetModuleDict(), module_name);
  const Reference capsule(module != nullptr ? abi().PyObject_GetAttrString(module, "_ARRAY_API") : nullptr);
  auto* const table = static_cast<void**>(capsule ? abi().PyCapsule_GetPointer(capsule.get(), nullptr) : nullptr);
  abi().PyErr_Clear();
  const auto version = [&](size_t index) { return reinterpret_cast<unsigned (*)()>(table[index])(); };
  if (table == nullptr || version(kAbiVersion) > kNewestAbi || version(kFeatureVersion) < kFirstWithHandlers) {
    return nullptr;
  }
  return static_cast<NumpyHandler*>(
      abi().PyCapsule_GetPointer(*static_cast<Object**>(table[kDefaultHandler]), "mem_handler"));
}

}  // namespace

// PyDataMem_SetHandler would cover one thread only, so the default handler is changed in place.
void watch_numpy_arrays() {
  if (numpy.allocate != nullptr) return;
  NumpyHandler* handler = default_handler_of("numpy._core._multiarray_umath");
  if (handler == nullptr) handler = default_handler_of("numpy.core._multiarray_umath");
  if (handler == nullptr) {
    const HookScope scope;
    return note_once_in_use(
        "NumPy arrays under 1 KiB were not checked, and others have no Python line: gpucheck knows NumPy 1.22 to 2.x.");
  }
  numpy = *handler;
  handler->allocate = allocate_for_numpy;
  handler->release = release_for_numpy;
}

void watch_cpu_tensors(void* library) {
  void* function = real_dlsym()(library, "_ZN3c109alloc_cpuEm");
  Dl_info module{};
  void* symbol = nullptr;
  if (function == nullptr || dladdr1(function, &module, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr) return;
  tensor_allocator = address_of(function);
  tensor_allocator_bytes = static_cast<const Elf64_Sym*>(symbol)->st_size;
}

bool allocates_tensors(const void* return_address) {
  return address_of(return_address) - tensor_allocator < tensor_allocator_bytes;
}

void array_allocated(void* block, size_t bytes) {
  const HookScope scope;
  if (scope.nested() || !frames_are_read() || new_stack_credit <= 0) return;
  StackTable& stacks = the_engine().stacks;
  const size_t known = stacks.size();
  heap::array_allocated(block, bytes, stacks.capture());
  if (stacks.size() != known) --new_stack_credit;
}

}  // namespace gpucheck::python
