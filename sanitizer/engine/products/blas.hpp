// The operands of cuBLAS's products. Each function adds to a product whose scalars are set, and returns false for a
// call that cuBLAS will refuse, that multiplies nothing, or that cannot be described.
#pragma once

#include "engine/products/product.hpp"

namespace gpucheck {

// The type of alpha and beta. `compute` is a cublasComputeType_t, or a cudaDataType as before cuBLAS 11.
DataType scalar_type(int compute, DataType output);

struct GemmShape {
  bool transposes_a;
  bool transposes_b;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t batches = 1;
};

bool add_gemm(Product& product, const GemmShape& shape, const Matrix& a, const Matrix& b, const Matrix& c);

// A vector's `leading` is its step.
bool add_gemv(Product& product, bool transposes, int64_t m, int64_t n, int64_t batches, const Matrix& a, Matrix x,
              Matrix y);

// The half of a square matrix that a call looks at.
struct Triangle {
  enum class Diagonal : uint8_t { whole, real_parts, implied };

  bool is_lower;
  Diagonal diagonal;
};

// syrk, syr2k, syrkx and their Hermitian forms: a triangle of C from A and, if there is one, B.
bool add_rank_update(Product& product, Triangle triangle, bool transposes, int64_t n, int64_t k, const Matrix& a,
                     const std::optional<Matrix>& b, const Matrix& c);

// symm, hemm, trmm and trsm: C from B and a triangle of A. Without a C, the result replaces B.
bool add_triangle_product(Product& product, Triangle triangle, bool a_is_left, int64_t m, int64_t n, const Matrix& a,
                          const Matrix& b, const std::optional<Matrix>& c);

}  // namespace gpucheck
