#include "gpucheck/blas.hpp"

#include <fmt/core.h>

#include <array>
#include <climits>
#include <utility>

#include "core/observed.hpp"

namespace gpucheck {
namespace {

template <class T>
size_t rows_of(const Matrix<T>& matrix) {
  return matrix.is_transposed ? matrix.columns : matrix.rows;
}

template <class T>
size_t columns_of(const Matrix<T>& matrix) {
  return matrix.is_transposed ? matrix.rows : matrix.columns;
}

template <class T>
detail::Product::Factor factor(char name, const Matrix<T>& matrix, Access access, size_t products, Location where) {
  if (matrix.rows > INT_MAX || matrix.columns > INT_MAX || matrix.count > INT_MAX) {
    throw Error(fmt::format("gemm: a dimension of {} is past BLAS's limit of {}.", name, INT_MAX), where);
  }
  const size_t each = matrix.rows * matrix.columns;
  size_t total = 0;
  if (__builtin_mul_overflow(each, matrix.count, &total) || total != matrix.elements.size()) {
    throw Error(fmt::format("gemm: {} is described as {} x [{}, {}], but its memory has {} elements.", name,
                            matrix.count, matrix.rows, matrix.columns, matrix.elements.size()),
                where);
  }
  if (matrix.count != 1 && matrix.count != products) {
    throw Error(
        fmt::format("gemm: c has {} matrices, but {} has {}. Give it one, or as many.", products, name, matrix.count),
        where);
  }
  return {TypedOperand<T>(matrix.elements, access), matrix.is_transposed,
          static_cast<int>(std::max<size_t>(matrix.columns, 1)), matrix.count == 1 ? 0 : each};
}

template <class T>
void multiply(Matrix<T> c, Matrix<const T> a, Matrix<const T> b, const Stream& stream, T alpha, T beta,
              Location where) {
  if (c.is_transposed) {
    return multiply(c.transposed(), b.transposed(), a.transposed(), stream, alpha, beta, where);
  }
  if (columns_of(a) != rows_of(b) || c.rows != rows_of(a) || c.columns != columns_of(b)) {
    throw Error(fmt::format("gemm: a [{}, {}] times b [{}, {}] does not give c [{}, {}]. The shapes must be [m, k], "
                            "[k, n] and [m, n].",
                            rows_of(a), columns_of(a), rows_of(b), columns_of(b), c.rows, c.columns),
                where);
  }
  const detail::Product product{factor('a', a, Access::reads, c.count, where),
                                factor('b', b, Access::reads, c.count, where),
                                factor('c', c, beta == 0 ? Access::writes : Access::updates, c.count, where),
                                static_cast<int>(c.rows),
                                static_cast<int>(c.columns),
                                static_cast<int>(columns_of(a)),
                                static_cast<int>(c.count),
                                alpha,
                                beta,
                                std::is_same_v<T, double>,
                                std::is_same_v<T, double> ? detail::Precision::fp32 : stream.queue().precision};
  if (c.elements.empty()) return;
  const std::array operands{product.a.operand, product.b.operand, product.c.operand};
  detail::submit_observed({"gemm", where}, stream, operands,
                          [&](detail::Queue& queue) { queue.multiply(product, where); });
}

}  // namespace

void gemm(Matrix<float> c, Matrix<const float> a, Matrix<const float> b, const Stream& stream, float alpha, float beta,
          Location where) {
  multiply(c, a, b, stream, alpha, beta, where);
}

void gemm(Matrix<double> c, Matrix<const double> a, Matrix<const double> b, const Stream& stream, double alpha,
          double beta, Location where) {
  multiply(c, a, b, stream, alpha, beta, where);
}

detail::PrecisionScope::PrecisionScope(const Stream& stream, Precision precision)
    : queue_(stream.queue()), outer_(std::exchange(queue_.precision, precision)) {}

detail::PrecisionScope::~PrecisionScope() { queue_.precision = outer_; }

}  // namespace gpucheck
