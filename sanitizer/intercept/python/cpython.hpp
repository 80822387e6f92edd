// CPython's functions, found at run time so that one build serves every version and needs no Python.
#pragma once

#include <type_traits>
#include <utility>

#include "intercept/foreign.hpp"

namespace gpucheck::python {

struct Object;

// The part of the stable ABI that the engine uses. All of it needs the GIL.
struct StableAbi {
  struct Method {
    static constexpr int kTakesKeywords = 3;

    const char* name;
    Object* (*function)(Object* self, Object* arguments, Object* keywords);
    int flags = kTakesKeywords;
    const char* documentation = nullptr;
  };

  bool complete = true;

  template <class Type>
  Type* require(const char* name) {
    Type* symbol = find_symbol<Type>(name);
    complete &= symbol != nullptr;
    return symbol;
  }

#define GPUCHECK_SYMBOL(name, ...) std::add_pointer_t<__VA_ARGS__> name = require<__VA_ARGS__>(#name)
  GPUCHECK_SYMBOL(Py_BuildValue, Object*(const char*, ...));
  GPUCHECK_SYMBOL(Py_DecRef, void(Object*));
  GPUCHECK_SYMBOL(PyCapsule_GetPointer, void*(Object*, const char*));
  GPUCHECK_SYMBOL(PyCapsule_SetPointer, int(Object*, void*));
  GPUCHECK_SYMBOL(PyCFunction_NewEx, Object*(Method*, Object*, Object*));
  GPUCHECK_SYMBOL(PyDict_GetItemString, Object*(Object*, const char*));
  GPUCHECK_SYMBOL(PyErr_Clear, void());
  GPUCHECK_SYMBOL(PyErr_Occurred, Object*());
  GPUCHECK_SYMBOL(PyImport_GetModuleDict, Object*());
  GPUCHECK_SYMBOL(PyImport_ImportModule, Object*(const char*));
  GPUCHECK_SYMBOL(PyLong_AsUnsignedLongLongMask, unsigned long long(Object*));
  GPUCHECK_SYMBOL(PyObject_CallFunction, Object*(Object*, const char*, ...));
  GPUCHECK_SYMBOL(PyObject_GetAttrString, Object*(Object*, const char*));
  GPUCHECK_SYMBOL(PyType_Type, Object);
#undef GPUCHECK_SYMBOL
};

inline const StableAbi& abi() {
  static const StableAbi functions;
  return functions;
}

// Owns a reference, or holds null after a failure. Operations on null give null, so a chain is checked once.
class Reference {
 public:
  explicit Reference(Object* object) : object_(object) {}
  ~Reference() { abi().Py_DecRef(object_); }
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;

  static Reference import(const char* module) { return Reference(abi().PyImport_ImportModule(module)); }

  Reference attribute(const char* name) const {
    return Reference(object_ != nullptr ? abi().PyObject_GetAttrString(object_, name) : nullptr);
  }
  Reference call() const {
    return Reference(object_ != nullptr ? abi().PyObject_CallFunction(object_, nullptr) : nullptr);
  }

  Object* get() const { return object_; }
  Object* release() { return std::exchange(object_, nullptr); }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  Object* object_;
};

}  // namespace gpucheck::python
