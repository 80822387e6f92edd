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
  const auto& [a, b, c, m, n, k, count, wide_alpha, wide_beta, is_double] = product;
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
  throw_if_refused(product.is_double
                       ? multiply_as<double>(handle_.get(), product, cublasDgemm, cublasDgemmStridedBatched)
                       : multiply_as<float>(handle_.get(), product, cublasSgemm, cublasSgemmStridedBatched),
                   where);
}

}  // namespace gpucheck::detail
