// cuBLASLt's matmul, whose operands are described by opaque layouts.
#include <cublasLt.h>

#include "engine/products/blas_lt.hpp"
#include "intercept/cuda/blas_call.hpp"

namespace gpucheck::cuda {
namespace {

// The strides of alpha and beta in a batch, which only newer headers name.
constexpr int kAlphaBatchStride = 39;
constexpr int kBetaBatchStride = 40;

// Reads attributes of one descriptor, and remembers whether any could not be read.
template <class Descriptor>
class Attributes {
 public:
  using Get = cublasStatus_t(Descriptor, int, void*, size_t, size_t*);

  Attributes(Get* get, Descriptor descriptor) : get_(get), descriptor_(descriptor) {}

  template <class Value>
  void read(int attribute, Value& value) {
    failed |= !read_if_known(attribute, value);
  }

  // For an attribute that an older library lacks, along with the feature.
  template <class Value>
  bool read_if_known(int attribute, Value& value) const {
    size_t written = 0;
    return get_ != nullptr && descriptor_ != nullptr &&
           get_(descriptor_, attribute, &value, sizeof value, &written) == CUBLAS_STATUS_SUCCESS;
  }

  bool failed = false;

 private:
  Get* get_;
  Descriptor descriptor_;
};

using Layout = Attributes<cublasLtMatrixLayout_t>;
using Matmul = Attributes<cublasLtMatmulDesc_t>;

LtMatrix read_matrix(Layout layout, const void* data) {
  LtMatrix matrix{data};
  layout.read(CUBLASLT_MATRIX_LAYOUT_TYPE, matrix.type);
  layout.read(CUBLASLT_MATRIX_LAYOUT_ORDER, matrix.order);
  layout.read(CUBLASLT_MATRIX_LAYOUT_ROWS, matrix.rows);
  layout.read(CUBLASLT_MATRIX_LAYOUT_COLS, matrix.columns);
  layout.read(CUBLASLT_MATRIX_LAYOUT_LD, matrix.leading);
  layout.read(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, matrix.batches);
  if (matrix.batches > 1) layout.read(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.stride);
  layout.read_if_known(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE, matrix.batching);
  int64_t imaginary_plane = 0;
  if (real_type(matrix.type) != matrix.type) layout.read(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET, imaginary_plane);
  if (layout.failed || imaginary_plane != 0) matrix.order = LtMatrix::Order::unknown;
  return matrix;
}

void read_scalars(Matmul& matmul, LtMatmul& call) {
  matmul.read(CUBLASLT_MATMUL_DESC_POINTER_MODE, call.scalars);
  matmul.read(CUBLASLT_MATMUL_DESC_SCALE_TYPE, call.scalar_type);
  if (call.scalars == LtMatmul::Scalars::host || call.d.batches == 1) return;
  matmul.read(CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE, call.alpha_vector_stride);
  for (const int attribute : {kAlphaBatchStride, kBetaBatchStride}) {
    int64_t stride = 0;
    call.has_scalars_per_batch |= matmul.read_if_known(attribute, stride) && stride != 0;
  }
}

void read_epilogue(Matmul& matmul, LtMatmul& call) {
  matmul.read(CUBLASLT_MATMUL_DESC_EPILOGUE, call.epilogue);
  if (call.epilogue == LtMatmul::kPlain) return;
  matmul.read(CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.bias.data);
  matmul.read(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, call.bias.type);
  if (call.d.batches > 1) matmul.read(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, call.bias.stride);
  if (call.epilogue < LtMatmul::kAux) return;
  matmul.read(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, call.aux.data);
  matmul.read(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, call.aux.type);
  matmul.read(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, call.aux.leading);
  matmul.read(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, call.aux.stride);
}

void read_scales(Matmul& matmul, LtMatmul& call) {
  const auto read = [&](LtScale& scale, int pointer, int mode) {
    if (matmul.read_if_known(pointer, scale.data) && scale.data != nullptr) matmul.read_if_known(mode, scale.mode);
  };
  read(call.a_scale, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, CUBLASLT_MATMUL_DESC_A_SCALE_MODE);
  read(call.b_scale, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, CUBLASLT_MATMUL_DESC_B_SCALE_MODE);
  read(call.c_scale, CUBLASLT_MATMUL_DESC_C_SCALE_POINTER, CUBLASLT_MATMUL_DESC_C_SCALE_MODE);
  read(call.d_scale, CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, CUBLASLT_MATMUL_DESC_D_SCALE_MODE);
  read(call.d_out_scale, CUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER, CUBLASLT_MATMUL_DESC_D_OUT_SCALE_MODE);
  read(call.aux_scale, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_MODE);
  matmul.read(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, call.d_amax);
  matmul.read(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER, call.aux_amax);
  int32_t transform = CUBLAS_OP_N;
  matmul.read(CUBLASLT_MATMUL_DESC_TRANSA, transform);
  call.transposes_a = transform != CUBLAS_OP_N;
}

bool lt_matmul(BlasCall& blas, cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description, const void* alpha,
               const void* a, cublasLtMatrixLayout_t layout_a, const void* b, cublasLtMatrixLayout_t layout_b,
               const void* beta, const void* c, cublasLtMatrixLayout_t layout_c, void* d,
               cublasLtMatrixLayout_t layout_d, const void* /*algorithm*/, void* /*workspace*/,
               size_t /*workspace_bytes*/, cudaStream_t stream) {
  auto* const get_layout = blas.library.find<Layout::Get>("cublasLtMatrixLayoutGetAttribute");
  LtMatmul call{.a = read_matrix({get_layout, layout_a}, a),
                .b = read_matrix({get_layout, layout_b}, b),
                .d = read_matrix({get_layout, layout_d}, d),
                .alpha = alpha,
                .beta = beta};
  call.c = layout_c == layout_d || layout_c == nullptr ? call.d : read_matrix({get_layout, layout_c}, c);
  call.c.data = c;

  Matmul matmul(blas.library.find<Matmul::Get>("cublasLtMatmulDescGetAttribute"), description);
  int32_t fill = CUBLAS_FILL_MODE_FULL;
  matmul.read_if_known(CUBLASLT_MATMUL_DESC_FILL_MODE, fill);
  call.fills_a_triangle = fill != CUBLAS_FILL_MODE_FULL;
  read_scalars(matmul, call);
  read_epilogue(matmul, call);
  if (call.is_scaled()) read_scales(matmul, call);
  blas.stream = stream;
  return !matmul.failed && add_matmul(blas.product, call);
}

}  // namespace

GPUCHECK_BLAS_HOOK("cublasLtMatmul", "libcublasLt.so.13", lt_matmul);

}  // namespace gpucheck::cuda
