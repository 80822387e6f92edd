// cuBLASLt's matmul, whose operands are described by opaque layouts.
#include <cublasLt.h>

#include "cuda/blas_call.hpp"

namespace gpucheck::cuda {
namespace {

// Reads attributes of one descriptor, and remembers whether any could not be read.
template <class Descriptor, class Attribute>
class Attributes {
 public:
  using Get = cublasStatus_t(Descriptor, Attribute, void*, size_t, size_t*);

  Attributes(Get* get, Descriptor descriptor) : get_(get), descriptor_(descriptor) {}

  template <class Value>
  Value read(Attribute attribute) {
    Value value{};
    size_t written = 0;
    failed |= get_ == nullptr || descriptor_ == nullptr ||
              get_(descriptor_, attribute, &value, sizeof value, &written) != CUBLAS_STATUS_SUCCESS;
    return value;
  }

  bool failed = false;

 private:
  Get* get_;
  Descriptor descriptor_;
};

using Layout = Attributes<cublasLtMatrixLayout_t, cublasLtMatrixLayoutAttribute_t>;
using Matmul = Attributes<cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t>;

Layout layout_of(BlasLibrary library, cublasLtMatrixLayout_t handle) {
  return {library.find<Layout::Get>("cublasLtMatrixLayoutGetAttribute"), handle};
}

// Empty for the tiled orders, planar complex numbers and batches of pointers.
std::optional<Extent> extent_of(Layout layout, const void* data) {
  const auto order = layout.read<int32_t>(CUBLASLT_MATRIX_LAYOUT_ORDER);
  auto rows = layout.read<int64_t>(CUBLASLT_MATRIX_LAYOUT_ROWS);
  auto columns = layout.read<int64_t>(CUBLASLT_MATRIX_LAYOUT_COLS);
  if (order == CUBLASLT_ORDER_ROW) std::swap(rows, columns);
  const auto extent =
      matrix(data, bytes_of(layout.read<cudaDataType>(CUBLASLT_MATRIX_LAYOUT_TYPE)), rows, columns,
             layout.read<int64_t>(CUBLASLT_MATRIX_LAYOUT_LD), layout.read<int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
             layout.read<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET));
  const bool is_plain = (order == CUBLASLT_ORDER_COL || order == CUBLASLT_ORDER_ROW) &&
                        layout.read<int64_t>(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET) == 0 && !layout.failed;
  // An older library has no such attribute, and only strided batches.
  const bool is_strided = layout.read<uint32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE) == CUBLASLT_BATCH_MODE_STRIDED;
  return is_plain && is_strided ? extent : std::nullopt;
}

std::optional<Operand> bias_of(Matmul& matmul, Layout output) {
  const auto* bias = matmul.read<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  const auto epilogue = matmul.read<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE);
  if (bias == nullptr || (epilogue & CUBLASLT_EPILOGUE_BIAS) == 0) return std::nullopt;
  const auto given = matmul.read<int32_t>(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE);
  const auto type =
      given >= 0 ? static_cast<cudaDataType>(given) : output.read<cudaDataType>(CUBLASLT_MATRIX_LAYOUT_TYPE);
  return Operand{
      {address_of(bias), bytes_of(type) * output.read<uint64_t>(CUBLASLT_MATRIX_LAYOUT_ROWS)}, true, false, "the bias"};
}

std::optional<BlasOperation> lt_matmul(BlasLibrary library, cublasLtHandle_t /*handle*/,
                                       cublasLtMatmulDesc_t description, const void* alpha, const void* a,
                                       cublasLtMatrixLayout_t layout_a, const void* b, cublasLtMatrixLayout_t layout_b,
                                       const void* beta, const void* c, cublasLtMatrixLayout_t layout_c, void* d,
                                       cublasLtMatrixLayout_t layout_d, const void* /*algorithm*/, void* /*workspace*/,
                                       size_t /*workspace_bytes*/, cudaStream_t stream) {
  Matmul matmul(library.find<Matmul::Get>("cublasLtMatmulDescGetAttribute"), description);
  const bool scalars_on_host = matmul.read<int32_t>(CUBLASLT_MATMUL_DESC_POINTER_MODE) == CUBLASLT_POINTER_MODE_HOST;
  const auto scale = matmul.read<cudaDataType>(CUBLASLT_MATMUL_DESC_SCALE_TYPE);
  const auto left = extent_of(layout_of(library, layout_a), a);
  const auto right = extent_of(layout_of(library, layout_b), b);
  const auto output = extent_of(layout_of(library, layout_d), d);
  if (matmul.failed || !scalars_on_host || alpha == nullptr || beta == nullptr || !left || !right || !output ||
      output->empty()) {
    return std::nullopt;
  }

  BlasOperation operation(stream);
  if (!is_zero(alpha, scale)) {
    operation.operands.push_back({*left, true, false, "A"});
    operation.operands.push_back({*right, true, false, "B"});
  }
  if (!is_zero(beta, scale)) {
    const auto addend = extent_of(layout_of(library, layout_c), c);
    if (!addend) return std::nullopt;
    operation.operands.push_back({*addend, true, false, "C", kBetaAdvice});
  }
  if (auto bias = bias_of(matmul, layout_of(library, layout_d))) operation.operands.push_back(*bias);
  operation.operands.push_back({*output, false, true, "D"});
  return operation;
}

}  // namespace

GPUCHECK_BLAS_HOOK("cublasLtMatmul", "libcublasLt.so.13", lt_matmul);

}  // namespace gpucheck::cuda
