// Matrix products, on cuBLAS or OpenBLAS, in full precision unless a model asks for less in its layers.
#pragma once

#include "gpucheck/stream.hpp"
#include "gpucheck/view.hpp"

namespace gpucheck {

// One row-major matrix, or several of one shape that lie end to end.
template <class T>
struct Matrix {
  View<T> elements;
  size_t rows;  // as stored
  size_t columns;
  size_t count = 1;
  bool is_transposed = false;

  Matrix transposed() const { return {elements, rows, columns, count, !is_transposed}; }
  operator Matrix<const T>() const requires(!std::is_const_v<T>) {
    return {elements, rows, columns, count, is_transposed};
  }
};

template <DeviceRange Range>
auto matrices(Range&& range, size_t count, size_t rows, size_t columns) {
  return Matrix<std::remove_pointer_t<decltype(range.data())>>{range.view(), rows, columns, count};
}

template <DeviceRange Range>
auto matrix(Range&& range, size_t rows, size_t columns) {
  return matrices(range, 1, rows, columns);
}

// c = alpha a b + beta c, for each matrix of c. A single a or b serves them all. With beta 0, c is not read.
void gemm(Matrix<float> c, Matrix<const float> a, Matrix<const float> b, const Stream& stream, float alpha = 1,
          float beta = 0, Location where = Location::here());
void gemm(Matrix<double> c, Matrix<const double> a, Matrix<const double> b, const Stream& stream, double alpha = 1,
          double beta = 0, Location where = Location::here());

namespace detail {

// While it lives, it holds for the float products that are queued on a stream.
class PrecisionScope {
 public:
  PrecisionScope(const Stream& stream, Precision precision);
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;
  ~PrecisionScope();

 private:
  Queue& queue_;
  Precision outer_;
};

}  // namespace detail
}  // namespace gpucheck
