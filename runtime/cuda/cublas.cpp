#include "cuda/cublas.hpp"

#include <cublas_v2.h>

#include "cuda/status.hpp"

namespace gpucheck::detail {
namespace {

// NVIDIA's advice for Hopper and later. With no workspace of ours, cuBLAS puts allocation nodes into graphs.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;

void throw_if_refused(cublasStatus_t status, Location where) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(fmt::format("cuBLAS: {} ({}).", cublasGetStatusString(status), cublasGetStatusName(status)), where);
}

// cuBLAS is column-major, so it is asked for the transpose of c, as b times a.
template <class T, class Single, class Batched>
cublasStatus_t multiply_as(cublasHandle_t handle, const Product& product, Single single, Batched batched) {
  const auto& [a, b, c, m, n, k, count, wide_alpha, wide_beta, is_double, precision] = product;
  const auto alpha = static_cast<T>(wide_alpha);
  const auto beta = static_cast<T>(wide_beta);
  const auto side = [](const Product::Factor& factor) { return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const auto data = [](const Product::Factor& factor) { return static_cast<T*>(kernel_address(factor.operand)); };
  const auto stride = [](const Product::Factor& factor) { return static_cast<long long>(factor.stride); };
  if (count == 1) {
    return single(handle, side(b), side(a), n, m, k, &alpha, data(b), b.stored_columns, data(a), a.stored_columns,
                  &beta, data(c), c.stored_columns);
  }
  return batched(handle, side(b), side(a), n, m, k, &alpha, data(b), b.stored_columns, stride(b), data(a),
                 a.stored_columns, stride(a), &beta, data(c), c.stored_columns, stride(c), count);
}

// The matrices stay in fp32, and cuBLAS rounds them as it loads them.
cublasStatus_t multiply_rounded(cublasHandle_t handle, const Product& product) {
  const cublasComputeType_t compute =
      product.precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F_FAST_16BF;
  const auto single = [compute](cublasHandle_t on, cublasOperation_t side_a, cublasOperation_t side_b, int m, int n,
                                int k, const float* alpha, const float* a, int lda, const float* b, int ldb,
                                const float* beta, float* c, int ldc) {
    return cublasGemmEx(on, side_a, side_b, m, n, k, alpha, a, CUDA_R_32F, lda, b, CUDA_R_32F, ldb, beta, c, CUDA_R_32F,
                        ldc, compute, CUBLAS_GEMM_DEFAULT);
  };
  const auto batched = [compute](cublasHandle_t on, cublasOperation_t side_a, cublasOperation_t side_b, int m, int n,
                                 int k, const float* alpha, const float* a, int lda, long long stride_a, const float* b,
                                 int ldb, long long stride_b, const float* beta, float* c, int ldc, long long stride_c,
                                 int count) {
    return cublasGemmStridedBatchedEx(on, side_a, side_b, m, n, k, alpha, a, CUDA_R_32F, lda, stride_a, b, CUDA_R_32F,
                                      ldb, stride_b, beta, c, CUDA_R_32F, ldc, stride_c, count, compute,
                                      CUBLAS_GEMM_DEFAULT);
  };
  return multiply_as<float>(handle, product, single, batched);
}

}  // namespace

Cublas::Cublas(CUstream_st* stream, Location where)
    : workspace_(nullptr, [](void* address) { cudaFree(address); }),
      handle_(nullptr, [](cublasHandle_t handle) { cublasDestroy(handle); }) {
  void* workspace = nullptr;
  throw_if_failed(cudaMalloc(&workspace, kWorkspaceBytes), "cuBLAS workspace", where);
  workspace_.reset(workspace);
  gpucheck_name(workspace, "cuBLAS workspace");

  cublasHandle_t handle = nullptr;
  throw_if_refused(cublasCreate(&handle), where);
  handle_.reset(handle);
  // In this order: setting the stream forgets the workspace.
  throw_if_refused(cublasSetStream(handle, stream), where);
  throw_if_refused(cublasSetWorkspace(handle, workspace, kWorkspaceBytes), where);
}

void Cublas::multiply(const Product& product, Location where) {
  if (product.precision != Precision::fp32) return throw_if_refused(multiply_rounded(handle_.get(), product), where);
  throw_if_refused(product.is_double
                       ? multiply_as<double>(handle_.get(), product, cublasDgemm, cublasDgemmStridedBatched)
                       : multiply_as<float>(handle_.get(), product, cublasSgemm, cublasSgemmStridedBatched),
                   where);
}

}  // namespace gpucheck::detail
