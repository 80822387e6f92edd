// The arrays of NumPy and PyTorch in host memory: each is poisoned, and remembers the Python line that made it.
#pragma once

#include <cstddef>

namespace gpucheck::python {

// Call it with the GIL, once NumPy's core is initialized. It may leave a Python error set.
void watch_numpy_arrays();

// `library` is a handle to anything that links libc10.
void watch_cpu_tensors(void* library);
bool allocates_tensors(const void* return_address);

void array_allocated(void* block, size_t bytes);

}  // namespace gpucheck::python
