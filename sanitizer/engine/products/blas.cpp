#include "engine/products/blas.hpp"

#include <cstdlib>

namespace gpucheck {
namespace {

// cublasComputeType_t.
enum class Compute {
  f16 = 64,
  f16_pedantic = 65,
  f32 = 68,
  f32_pedantic = 69,
  f64 = 70,
  f64_pedantic = 71,
  i32 = 72,
  i32_pedantic = 73,
  f32_as_f16 = 74,
  f32_as_bf16 = 75,
  f32_as_tf32 = 77,
  f32_emulated = 78,
  f64_emulated = 79,
};

DataType precision_of(int compute) {
  using enum Compute;
  switch (static_cast<Compute>(compute)) {
    case f16:
    case f16_pedantic: return DataType::f16;
    case f32:
    case f32_pedantic:
    case f32_as_f16:
    case f32_as_bf16:
    case f32_as_tf32:
    case f32_emulated: return DataType::f32;
    case f64:
    case f64_pedantic:
    case f64_emulated: return DataType::f64;
    case i32:
    case i32_pedantic: return DataType::i32;
    default: return real_type(static_cast<DataType>(compute));
  }
}

bool add_factor(Product& product, const Matrix& matrix, bool transposes, int64_t rows, int64_t columns, int64_t batches,
                const char* role) {
  return product.add(matrix, transposes ? columns : rows, transposes ? rows : columns, batches, role, ReadIf::alpha);
}

// Beside the diagonal, a triangle is one square of half its side, two of a quarter, and so on. Squares of one size are
// evenly spaced, so they make one extent, and the edge cuts at most one more short.
bool add_triangle(Product& product, const Matrix& matrix, Triangle triangle, uint64_t side, const char* role,
                  ReadIf read, bool writes) {
  const uint64_t bytes = bits_of(matrix.type) / 8;
  if (bytes == 0 || matrix.leading < static_cast<int64_t>(side)) return false;
  const uint64_t pitch = matrix.leading * bytes;
  const auto add_blocks = [&](uint64_t corner, uint64_t size, uint64_t cut_size, uint64_t count) {
    const Address start = address_of(matrix.data) + corner * (pitch + bytes);
    const uint64_t spacing = 2 * size * (pitch + bytes);
    product.add(triangle.is_lower ? Extent{start + size * bytes, cut_size * bytes, size, pitch, count, spacing}
                                  : Extent{start + size * pitch, size * bytes, cut_size, pitch, count, spacing},
                role, read, writes);
  };
  for (uint64_t size = 1; size < side; size *= 2) {
    const uint64_t rest = side % (2 * size);
    add_blocks(0, size, size, side / (2 * size));
    if (rest > size) add_blocks(side - rest, size, rest - size, 1);
  }
  if (triangle.diagonal != Triangle::Diagonal::implied) {
    const uint64_t used = triangle.diagonal == Triangle::Diagonal::whole ? bytes : bytes / 2;
    product.add({address_of(matrix.data), used, side, pitch + bytes}, role, read, writes);
  }
  return true;
}

}  // namespace

DataType scalar_type(int compute, DataType output) {
  const DataType precision = precision_of(compute);
  if (real_type(output) == output) return precision;
  return real_type(output) == precision ? output : DataType::unknown;
}

bool add_gemm(Product& product, const GemmShape& shape, const Matrix& a, const Matrix& b, const Matrix& c) {
  return shape.m > 0 && shape.n > 0 && shape.k > 0 &&
         add_factor(product, a, shape.transposes_a, shape.m, shape.k, shape.batches, "A") &&
         add_factor(product, b, shape.transposes_b, shape.k, shape.n, shape.batches, "B") &&
         product.add(c, shape.m, shape.n, shape.batches, "C", ReadIf::beta, true);
}

bool add_gemv(Product& product, bool transposes, int64_t m, int64_t n, int64_t batches, const Matrix& a, Matrix x,
              Matrix y) {
  // A negative step visits the same elements backwards.
  x.leading = std::abs(x.leading);
  y.leading = std::abs(y.leading);
  return m > 0 && n > 0 && product.add(a, m, n, batches, "A", ReadIf::alpha) &&
         product.add(x, 1, transposes ? m : n, batches, "x", ReadIf::alpha) &&
         product.add(y, 1, transposes ? n : m, batches, "y", ReadIf::beta, true);
}

bool add_rank_update(Product& product, Triangle triangle, bool transposes, int64_t n, int64_t k, const Matrix& a,
                     const std::optional<Matrix>& b, const Matrix& c) {
  return n > 0 && k > 0 && add_factor(product, a, transposes, n, k, 1, "A") &&
         (!b || add_factor(product, *b, transposes, n, k, 1, "B")) &&
         add_triangle(product, c, triangle, n, "C", ReadIf::beta, true);
}

bool add_triangle_product(Product& product, Triangle triangle, bool a_is_left, int64_t m, int64_t n, const Matrix& a,
                          const Matrix& b, const std::optional<Matrix>& c) {
  return m > 0 && n > 0 && add_triangle(product, a, triangle, a_is_left ? m : n, "A", ReadIf::alpha, false) &&
         product.add(b, m, n, 1, "B", ReadIf::alpha, !c) && (!c || product.add(*c, m, n, 1, "C", ReadIf::beta, true));
}

}  // namespace gpucheck
