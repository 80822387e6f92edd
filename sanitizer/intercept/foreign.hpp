// The symbols and structures of runtimes whose headers the engine is built without.
#pragma once

#include <cstring>

#include "engine/base/extent.hpp"
#include "engine/base/real_symbols.hpp"

namespace gpucheck {

// Null if this process has no such symbol.
template <class Type>
Type* find_symbol(const char* name) {
  void* symbol = real_dlsym()(RTLD_DEFAULT, name);
  if (symbol == nullptr) dlerror();  // or the program would find our failure there
  return reinterpret_cast<Type*>(symbol);
}

template <class T = Address>
T field(Address object, ptrdiff_t offset) {
  T value;
  std::memcpy(&value, pointer_to(object + offset), sizeof value);
  return value;
}

}  // namespace gpucheck
