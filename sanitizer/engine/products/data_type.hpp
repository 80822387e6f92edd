// CUDA's number formats, by the codes of cudaDataType.
#pragma once

#include <cstdint>

namespace gpucheck {

// A program may pass any other code, and nothing is then known about the format.
enum class DataType : int32_t {
  unknown = -1,
  f32 = 0,
  f64 = 1,
  f16 = 2,
  i8 = 3,
  complex_f32 = 4,
  complex_f64 = 5,
  complex_f16 = 6,
  complex_i8 = 7,
  u8 = 8,
  i32 = 10,
  bf16 = 14,
  complex_bf16 = 15,
  e4m3 = 28,
  e5m2 = 29,
  e2m1 = 33,
};

// 0 if it is unknown how values lie in memory, as for fp6.
constexpr uint64_t bits_of(DataType type) {
  using enum DataType;
  switch (type) {
    case e2m1: return 4;
    case i8:
    case u8:
    case e4m3:
    case e5m2: return 8;
    case f16:
    case bf16:
    case complex_i8: return 16;
    case f32:
    case i32:
    case complex_f16:
    case complex_bf16: return 32;
    case f64:
    case complex_f32: return 64;
    case complex_f64: return 128;
    default: return 0;
  }
}

constexpr bool is_narrow_float(DataType type) {
  return type == DataType::e4m3 || type == DataType::e5m2 || type == DataType::e2m1;
}

// The type of a complex number's parts. A real type is its own.
constexpr DataType real_type(DataType type) {
  using enum DataType;
  switch (type) {
    case complex_f16: return f16;
    case complex_bf16: return bf16;
    case complex_f32: return f32;
    case complex_f64: return f64;
    case complex_i8: return i8;
    default: return type;
  }
}

}  // namespace gpucheck
