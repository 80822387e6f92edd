// cuBLAS's products. Their kernels may load through the tensor copy engine, which no trace sees, so the operands are
// scanned instead. That is exact, and much cheaper.
#include "cuda/blas_call.hpp"

namespace gpucheck::cuda {
namespace {

using Described = std::optional<BlasOperation>;
using Op = cublasOperation_t;

// Empty if the scalars are on the device.
std::optional<void*> stream_of(BlasLibrary library, cublasHandle_t handle) {
  const auto get_mode = library.find<decltype(cublasGetPointerMode_v2)>("cublasGetPointerMode_v2");
  const auto get_stream = library.find<decltype(cublasGetStream_v2)>("cublasGetStream_v2");
  cublasPointerMode_t mode{};
  cudaStream_t stream = nullptr;
  if (get_mode == nullptr || get_stream == nullptr || get_mode(handle, &mode) != CUBLAS_STATUS_SUCCESS ||
      get_stream(handle, &stream) != CUBLAS_STATUS_SUCCESS || mode != CUBLAS_POINTER_MODE_HOST) {
    return std::nullopt;
  }
  return stream;
}

struct Factor {
  std::optional<Extent> extent;
  const char* role;
};

// output = alpha * left * right + beta * output
Described product(BlasLibrary library, cublasHandle_t handle, const void* alpha, const void* beta, cudaDataType scale,
                  const Factor& left, const Factor& right, const Factor& output) {
  const std::optional<void*> stream = stream_of(library, handle);
  Described operation;
  if (!stream || alpha == nullptr || beta == nullptr || !left.extent || !right.extent || !output.extent ||
      output.extent->empty() || left.extent->empty()) {
    return operation;
  }
  auto& operands = operation.emplace(*stream).operands;
  if (!is_zero(alpha, scale)) {
    operands.push_back({*left.extent, true, false, left.role});
    operands.push_back({*right.extent, true, false, right.role});
  }
  operands.push_back({*output.extent, !is_zero(beta, scale), true, output.role, kBetaAdvice});
  return operation;
}

cudaDataType scale_type(int compute, cudaDataType output) {
  const bool is_complex = output == CUDA_C_32F || output == CUDA_C_64F;
  switch (compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC: return CUDA_R_16F;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC: return CUDA_R_32I;
    default: return is_complex || output == CUDA_R_64F ? output : CUDA_R_32F;
  }
}

template <class Int>
Described gemm_batched_ex(BlasLibrary library, cublasHandle_t handle, Op op_a, Op op_b, Int m, Int n, Int k,
                          const void* alpha, const void* a, cudaDataType type_a, Int lda, long long stride_a,
                          const void* b, cudaDataType type_b, Int ldb, long long stride_b, const void* beta, void* c,
                          cudaDataType type_c, Int ldc, long long stride_c, Int batches, int compute,
                          int /*algorithm*/) {
  const bool plain_a = op_a == CUBLAS_OP_N;
  const bool plain_b = op_b == CUBLAS_OP_N;
  return product(library, handle, alpha, beta, scale_type(compute, type_c),
                 {matrix(a, bytes_of(type_a), plain_a ? m : k, plain_a ? k : m, lda, batches, stride_a), "A"},
                 {matrix(b, bytes_of(type_b), plain_b ? k : n, plain_b ? n : k, ldb, batches, stride_b), "B"},
                 {matrix(c, bytes_of(type_c), m, n, ldc, batches, stride_c), "C"});
}

template <class Int>
Described gemm_ex(BlasLibrary library, cublasHandle_t handle, Op op_a, Op op_b, Int m, Int n, Int k, const void* alpha,
                  const void* a, cudaDataType type_a, Int lda, const void* b, cudaDataType type_b, Int ldb,
                  const void* beta, void* c, cudaDataType type_c, Int ldc, int compute, int algorithm) {
  return gemm_batched_ex<Int>(library, handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0, beta,
                              c, type_c, ldc, 0, 1, compute, algorithm);
}

template <class Int>
Described sgemm_ex(BlasLibrary library, cublasHandle_t handle, Op op_a, Op op_b, Int m, Int n, Int k, const void* alpha,
                   const void* a, cudaDataType type_a, Int lda, const void* b, cudaDataType type_b, Int ldb,
                   const void* beta, void* c, cudaDataType type_c, Int ldc) {
  return gemm_ex<Int>(library, handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, b, type_b, ldb, beta, c, type_c, ldc,
                      CUBLAS_COMPUTE_32F, 0);
}

template <class Int, cudaDataType kType>
Described gemm_batched(BlasLibrary library, cublasHandle_t handle, Op op_a, Op op_b, Int m, Int n, Int k,
                       const void* alpha, const void* a, Int lda, long long stride_a, const void* b, Int ldb,
                       long long stride_b, const void* beta, void* c, Int ldc, long long stride_c, Int batches) {
  return gemm_batched_ex<Int>(library, handle, op_a, op_b, m, n, k, alpha, a, kType, lda, stride_a, b, kType, ldb,
                              stride_b, beta, c, kType, ldc, stride_c, batches,
                              kType == CUDA_R_16F ? CUBLAS_COMPUTE_16F : CUBLAS_COMPUTE_32F, 0);
}

template <class Int, cudaDataType kType>
Described gemm(BlasLibrary library, cublasHandle_t handle, Op op_a, Op op_b, Int m, Int n, Int k, const void* alpha,
               const void* a, Int lda, const void* b, Int ldb, const void* beta, void* c, Int ldc) {
  return gemm_batched<Int, kType>(library, handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0,
                                  1);
}

template <class Int, cudaDataType kType>
Described gemv(BlasLibrary library, cublasHandle_t handle, Op op, Int m, Int n, const void* alpha, const void* a,
               Int lda, const void* x, Int step_x, const void* beta, void* y, Int step_y) {
  const uint64_t bytes = bytes_of(kType);
  const bool plain = op == CUBLAS_OP_N;
  return product(library, handle, alpha, beta, kType, {matrix(a, bytes, m, n, lda), "A"},
                 {matrix(x, bytes, 1, plain ? n : m, std::abs(step_x)), "x"},
                 {matrix(y, bytes, 1, plain ? m : n, std::abs(step_y)), "y"});
}

}  // namespace

// Hooks a function and its form with 64-bit sizes. The rest of the arguments are the handler template's.
#define GPUCHECK_PRODUCT_HOOKS(symbol, handler, ...)                                                              \
  GPUCHECK_BLAS_HOOK(symbol, "libcublas.so.13", (handler<int __VA_OPT__(, ) __VA_ARGS__>));          /* NOLINT */ \
  GPUCHECK_BLAS_HOOK(symbol "_64", "libcublas.so.13", (handler<int64_t __VA_OPT__(, ) __VA_ARGS__>)) /* NOLINT */

GPUCHECK_PRODUCT_HOOKS("cublasHgemm", gemm, CUDA_R_16F);
GPUCHECK_PRODUCT_HOOKS("cublasSgemm_v2", gemm, CUDA_R_32F);
GPUCHECK_PRODUCT_HOOKS("cublasDgemm_v2", gemm, CUDA_R_64F);
GPUCHECK_PRODUCT_HOOKS("cublasCgemm_v2", gemm, CUDA_C_32F);
GPUCHECK_PRODUCT_HOOKS("cublasZgemm_v2", gemm, CUDA_C_64F);
GPUCHECK_PRODUCT_HOOKS("cublasHgemmStridedBatched", gemm_batched, CUDA_R_16F);
GPUCHECK_PRODUCT_HOOKS("cublasSgemmStridedBatched", gemm_batched, CUDA_R_32F);
GPUCHECK_PRODUCT_HOOKS("cublasDgemmStridedBatched", gemm_batched, CUDA_R_64F);
GPUCHECK_PRODUCT_HOOKS("cublasCgemmStridedBatched", gemm_batched, CUDA_C_32F);
GPUCHECK_PRODUCT_HOOKS("cublasZgemmStridedBatched", gemm_batched, CUDA_C_64F);
GPUCHECK_PRODUCT_HOOKS("cublasSgemmEx", sgemm_ex);
GPUCHECK_PRODUCT_HOOKS("cublasGemmEx", gemm_ex);
GPUCHECK_PRODUCT_HOOKS("cublasGemmStridedBatchedEx", gemm_batched_ex);
GPUCHECK_PRODUCT_HOOKS("cublasSgemv_v2", gemv, CUDA_R_32F);
GPUCHECK_PRODUCT_HOOKS("cublasDgemv_v2", gemv, CUDA_R_64F);

}  // namespace gpucheck::cuda
