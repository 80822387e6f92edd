// Repeats a value that cudaMemset cannot, because its bytes differ.
#pragma once

#include <cstddef>
#include <cstdint>

struct CUstream_st;

namespace gpucheck::detail {

void queue_fill(void* to, size_t count, uint64_t value, size_t element_bytes, CUstream_st* stream);

}
