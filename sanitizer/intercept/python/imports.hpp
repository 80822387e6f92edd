// CPython finds an extension module's entry point with dlsym, which tells the engine of an import as it happens.
#pragma once

namespace gpucheck::python {

void symbol_wanted(void* library, const char* name);

}  // namespace gpucheck::python
