#include "cpu/openblas.hpp"

#include <cblas.h>

#include <bit>
#include <cmath>
#include <vector>

namespace gpucheck::detail {

// Not in an unnamed namespace: inlined frames would lose their full names, and reports would take them for the user's.
template <class T>
T* elements_of(const Product::Factor& factor) {
  return static_cast<T*>(kernel_address(factor.operand));
}

template <class T, class Gemm>
void multiply_each(const Product& product, const T* a, const T* b, Gemm gemm) {
  const auto side = [](const Product::Factor& factor) { return factor.transposed ? CblasTrans : CblasNoTrans; };
  T* const c = elements_of<T>(product.c);
  for (size_t index = 0; index < static_cast<size_t>(product.count); ++index) {
    gemm(CblasRowMajor, side(product.a), side(product.b), product.m, product.n, product.k,
         static_cast<T>(product.alpha), a + index * product.a.stride, product.a.stored_columns,
         b + index * product.b.stride, product.b.stored_columns, static_cast<T>(product.beta),
         c + index * product.c.stride, product.c.stored_columns);
  }
}

// To the nearest, and of two to the even. TF32 keeps 10 of fp32's 23 bits of fraction, and bf16 keeps 7.
static std::vector<float> rounded(const Product::Factor& factor, Precision precision) {
  const unsigned dropped = precision == Precision::tf32 ? 13 : 16;
  const float* const first = elements_of<float>(factor);
  std::vector<float> values(first, first + factor.operand.bytes / sizeof(float));
  for (float& value : values) {
    if (std::isnan(value)) continue;  // The carry could turn it into a number.
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t nudge = (1U << (dropped - 1)) - 1 + (bits >> dropped & 1);
    value = std::bit_cast<float>((bits + nudge) >> dropped << dropped);
  }
  return values;
}

void multiply_on_cpu(const Product& product) {
  if (product.is_double) {
    multiply_each(product, elements_of<double>(product.a), elements_of<double>(product.b), cblas_dgemm);
  } else if (product.precision == Precision::fp32) {
    multiply_each(product, elements_of<float>(product.a), elements_of<float>(product.b), cblas_sgemm);
  } else {
    multiply_each(product, rounded(product.a, product.precision).data(), rounded(product.b, product.precision).data(),
                  cblas_sgemm);
  }
}

}  // namespace gpucheck::detail
