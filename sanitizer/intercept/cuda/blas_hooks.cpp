// cuBLAS's products. Their kernels may load through the tensor copy engine, which no trace sees, so the operands are
// scanned instead. That is exact, and much cheaper.
#include <algorithm>

#include "engine/products/blas.hpp"
#include "intercept/cuda/blas_call.hpp"

namespace gpucheck::cuda {
namespace {

using enum DataType;
using enum Triangle::Diagonal;
using Handle = cublasHandle_t;
using Op = cublasOperation_t;
using FillMode = cublasFillMode_t;
using Side = cublasSideMode_t;
using Data = const void*;
using Stride = long long;

bool transposes(Op op) { return op != CUBLAS_OP_N; }

// A function's name gives the precision of its scalars, which is what a compute type in the old style says.
constexpr int compute_in(DataType type) { return static_cast<int>(type); }

// Finds the stream, and says whether the scalars are on the device.
std::optional<bool> read_handle(BlasCall& call, Handle handle) {
  const auto get_mode = call.library.find<decltype(cublasGetPointerMode_v2)>("cublasGetPointerMode_v2");
  const auto get_stream = call.library.find<decltype(cublasGetStream_v2)>("cublasGetStream_v2");
  cublasPointerMode_t mode{};
  cudaStream_t stream = nullptr;
  if (get_mode == nullptr || get_stream == nullptr || get_mode(handle, &mode) != CUBLAS_STATUS_SUCCESS ||
      get_stream(handle, &stream) != CUBLAS_STATUS_SUCCESS) {
    return std::nullopt;
  }
  call.stream = stream;
  return mode != CUBLAS_POINTER_MODE_HOST;
}

// A function that takes no beta overwrites its output.
bool begin(BlasCall& call, Handle handle, Data alpha, DataType type, std::optional<Data> beta,
           std::optional<DataType> beta_type = {}) {
  const std::optional<bool> on_device = read_handle(call, handle);
  if (!on_device || alpha == nullptr || beta == Data{} || bits_of(type) == 0) return false;
  call.product.alpha = Scalar::at(alpha, type, *on_device);
  call.product.beta = beta ? Scalar::at(*beta, beta_type.value_or(type), *on_device) : Scalar{Scalar::Value::zero};
  return true;
}

template <class Int>
bool gemm_strided_ex(BlasCall& call, Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, Data alpha, Data a,
                     DataType type_a, Int lda, Stride stride_a, Data b, DataType type_b, Int ldb, Stride stride_b,
                     Data beta, Data c, DataType type_c, Int ldc, Stride stride_c, Int batches, int compute,
                     int /*algorithm*/) {
  return begin(call, handle, alpha, scalar_type(compute, type_c), beta) &&
         add_gemm(call.product, {transposes(op_a), transposes(op_b), m, n, k, batches}, {a, type_a, lda, stride_a},
                  {b, type_b, ldb, stride_b}, {c, type_c, ldc, stride_c});
}

template <class Int>
bool gemm_tables_ex(BlasCall& call, Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, Data alpha, Data a,
                    DataType type_a, Int lda, Data b, DataType type_b, Int ldb, Data beta, Data c, DataType type_c,
                    Int ldc, Int batches, int compute, int /*algorithm*/) {
  return begin(call, handle, alpha, scalar_type(compute, type_c), beta) &&
         add_gemm(call.product, {transposes(op_a), transposes(op_b), m, n, k, batches}, {a, type_a, lda, 0, true},
                  {b, type_b, ldb, 0, true}, {c, type_c, ldc, 0, true});
}

// Each group has its own sizes and scalars, all on the host, and the next part of each table.
template <class Int>
bool gemm_groups_ex(BlasCall& call, Handle handle, const Op* op_a, const Op* op_b, const Int* m, const Int* n,
                    const Int* k, const char* alpha, const Data* a, DataType type_a, const Int* lda, const Data* b,
                    DataType type_b, const Int* ldb, const char* beta, const Data* c, DataType type_c, const Int* ldc,
                    Int groups, const Int* sizes, int compute) {
  const std::initializer_list<Data> arrays{op_a, op_b, m, n, k, alpha, lda, ldb, beta, ldc, sizes};
  if (read_handle(call, handle).value_or(true) || std::ranges::count(arrays, nullptr) != 0) return false;
  const DataType type = scalar_type(compute, type_c);
  for (Int i = 0, first = 0; i < groups; first += sizes[i++]) {
    if (sizes[i] == 0 || m[i] == 0 || n[i] == 0) continue;
    call.product.alpha = Scalar::at(alpha + i * bits_of(type) / 8, type, false);
    call.product.beta = Scalar::at(beta + i * bits_of(type) / 8, type, false);
    if (!add_gemm(call.product, {transposes(op_a[i]), transposes(op_b[i]), m[i], n[i], k[i], sizes[i]},
                  {a + first, type_a, lda[i], 0, true}, {b + first, type_b, ldb[i], 0, true},
                  {c + first, type_c, ldc[i], 0, true})) {
      return false;
    }
  }
  return !call.product.terms.empty();
}

template <class Int>
bool gemm_ex(BlasCall& call, Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, Data alpha, Data a, DataType type_a,
             Int lda, Data b, DataType type_b, Int ldb, Data beta, Data c, DataType type_c, Int ldc, int compute,
             int algorithm) {
  return gemm_strided_ex<Int>(call, handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0, beta, c,
                              type_c, ldc, 0, 1, compute, algorithm);
}

template <class Int>
bool gemm_in_f32(BlasCall& call, Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, Data alpha, Data a,
                 DataType type_a, Int lda, Data b, DataType type_b, Int ldb, Data beta, Data c, DataType type_c,
                 Int ldc) {
  return gemm_ex<Int>(call, handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, b, type_b, ldb, beta, c, type_c, ldc,
                      compute_in(f32), 0);
}

template <class Int, DataType kType>
bool gemm_strided(BlasCall& call, Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, Data alpha, Data a, Int lda,
                  Stride stride_a, Data b, Int ldb, Stride stride_b, Data beta, Data c, Int ldc, Stride stride_c,
                  Int batches) {
  return gemm_strided_ex<Int>(call, handle, op_a, op_b, m, n, k, alpha, a, kType, lda, stride_a, b, kType, ldb,
                              stride_b, beta, c, kType, ldc, stride_c, batches, compute_in(kType), 0);
}

template <class Int, DataType kType>
bool gemm_tables(BlasCall& call, Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, Data alpha, Data a, Int lda,
                 Data b, Int ldb, Data beta, Data c, Int ldc, Int batches) {
  return gemm_tables_ex<Int>(call, handle, op_a, op_b, m, n, k, alpha, a, kType, lda, b, kType, ldb, beta, c, kType,
                             ldc, batches, compute_in(kType), 0);
}

template <class Int, DataType kType>
bool gemm_groups(BlasCall& call, Handle handle, const Op* op_a, const Op* op_b, const Int* m, const Int* n,
                 const Int* k, const char* alpha, const Data* a, const Int* lda, const Data* b, const Int* ldb,
                 const char* beta, const Data* c, const Int* ldc, Int groups, const Int* sizes) {
  return gemm_groups_ex<Int>(call, handle, op_a, op_b, m, n, k, alpha, a, kType, lda, b, kType, ldb, beta, c, kType,
                             ldc, groups, sizes, compute_in(kType));
}

template <class Int, DataType kType>
bool gemm(BlasCall& call, Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, Data alpha, Data a, Int lda, Data b,
          Int ldb, Data beta, Data c, Int ldc) {
  return gemm_strided<Int, kType>(call, handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

// A gemv of 16-bit numbers takes floats as scalars.
constexpr DataType gemv_scalar(DataType input) { return bits_of(input) == 16 ? f32 : input; }

template <class Int, DataType kIn, DataType kOut = kIn>
bool gemv_strided(BlasCall& call, Handle handle, Op op, Int m, Int n, Data alpha, Data a, Int lda, Stride stride_a,
                  Data x, Int step_x, Stride stride_x, Data beta, Data y, Int step_y, Stride stride_y, Int batches) {
  return begin(call, handle, alpha, gemv_scalar(kIn), beta) &&
         add_gemv(call.product, transposes(op), m, n, batches, {a, kIn, lda, stride_a}, {x, kIn, step_x, stride_x},
                  {y, kOut, step_y, stride_y});
}

template <class Int, DataType kIn, DataType kOut = kIn>
bool gemv_tables(BlasCall& call, Handle handle, Op op, Int m, Int n, Data alpha, Data a, Int lda, Data x, Int step_x,
                 Data beta, Data y, Int step_y, Int batches) {
  return begin(call, handle, alpha, gemv_scalar(kIn), beta) &&
         add_gemv(call.product, transposes(op), m, n, batches, {a, kIn, lda, 0, true}, {x, kIn, step_x, 0, true},
                  {y, kOut, step_y, 0, true});
}

template <class Int, DataType kType>
bool gemv(BlasCall& call, Handle handle, Op op, Int m, Int n, Data alpha, Data a, Int lda, Data x, Int step_x,
          Data beta, Data y, Int step_y) {
  return gemv_strided<Int, kType>(call, handle, op, m, n, alpha, a, lda, 0, x, step_x, 0, beta, y, step_y, 0, 1);
}

bool is_triangle(FillMode fill) { return fill == CUBLAS_FILL_MODE_LOWER || fill == CUBLAS_FILL_MODE_UPPER; }

Triangle triangle(FillMode fill, Triangle::Diagonal diagonal) { return {fill == CUBLAS_FILL_MODE_LOWER, diagonal}; }

// The Hermitian forms are those that use only the real parts of the diagonal. Some of their scalars are real too.
template <class Int, DataType kType, Triangle::Diagonal kDiagonal = whole>
bool syrk(BlasCall& call, Handle handle, FillMode fill, Op op, Int n, Int k, Data alpha, Data a, Int lda, Data beta,
          Data c, Int ldc) {
  return is_triangle(fill) && begin(call, handle, alpha, kDiagonal == whole ? kType : real_type(kType), beta) &&
         add_rank_update(call.product, triangle(fill, kDiagonal), transposes(op), n, k, {a, kType, lda}, std::nullopt,
                         {c, kType, ldc});
}

template <class Int, DataType kType, Triangle::Diagonal kDiagonal = whole>
bool syr2k(BlasCall& call, Handle handle, FillMode fill, Op op, Int n, Int k, Data alpha, Data a, Int lda, Data b,
           Int ldb, Data beta, Data c, Int ldc) {
  return is_triangle(fill) && begin(call, handle, alpha, kType, beta, kDiagonal == whole ? kType : real_type(kType)) &&
         add_rank_update(call.product, triangle(fill, kDiagonal), transposes(op), n, k, {a, kType, lda},
                         Matrix{b, kType, ldb}, {c, kType, ldc});
}

template <class Int, DataType kType, Triangle::Diagonal kDiagonal = whole>
bool symm(BlasCall& call, Handle handle, Side side, FillMode fill, Int m, Int n, Data alpha, Data a, Int lda, Data b,
          Int ldb, Data beta, Data c, Int ldc) {
  return is_triangle(fill) && begin(call, handle, alpha, kType, beta) &&
         add_triangle_product(call.product, triangle(fill, kDiagonal), side == CUBLAS_SIDE_LEFT, m, n, {a, kType, lda},
                              {b, kType, ldb}, Matrix{c, kType, ldc});
}

template <class Int, DataType kType>
bool trmm(BlasCall& call, Handle handle, Side side, FillMode fill, Op /*op*/, cublasDiagType_t diagonal, Int m, Int n,
          Data alpha, Data a, Int lda, Data b, Int ldb, Data c, Int ldc) {
  return is_triangle(fill) && begin(call, handle, alpha, kType, std::nullopt) &&
         add_triangle_product(call.product, triangle(fill, diagonal == CUBLAS_DIAG_UNIT ? implied : whole),
                              side == CUBLAS_SIDE_LEFT, m, n, {a, kType, lda}, {b, kType, ldb}, Matrix{c, kType, ldc});
}

template <class Int, DataType kType>
bool trsm(BlasCall& call, Handle handle, Side side, FillMode fill, Op /*op*/, cublasDiagType_t diagonal, Int m, Int n,
          Data alpha, Data a, Int lda, Data b, Int ldb) {
  return is_triangle(fill) && begin(call, handle, alpha, kType, std::nullopt) &&
         add_triangle_product(call.product, triangle(fill, diagonal == CUBLAS_DIAG_UNIT ? implied : whole),
                              side == CUBLAS_SIDE_LEFT, m, n, {a, kType, lda}, {b, kType, ldb}, std::nullopt);
}

}  // namespace

// Hooks a function and its form with 64-bit sizes. The rest of the arguments are the handler template's.
#define GPUCHECK_PRODUCT_HOOKS(symbol, handler, ...)                                                              \
  GPUCHECK_BLAS_HOOK(symbol, "libcublas.so.13", (handler<int __VA_OPT__(, ) __VA_ARGS__>));          /* NOLINT */ \
  GPUCHECK_BLAS_HOOK(symbol "_64", "libcublas.so.13", (handler<int64_t __VA_OPT__(, ) __VA_ARGS__>)) /* NOLINT */

#define GPUCHECK_COMPLEX_HOOKS(name, handler, ...)                                         \
  GPUCHECK_PRODUCT_HOOKS("cublasC" name, handler, complex_f32 __VA_OPT__(, ) __VA_ARGS__); \
  GPUCHECK_PRODUCT_HOOKS("cublasZ" name, handler, complex_f64 __VA_OPT__(, ) __VA_ARGS__)

#define GPUCHECK_REAL_AND_COMPLEX_HOOKS(name, handler)  \
  GPUCHECK_PRODUCT_HOOKS("cublasS" name, handler, f32); \
  GPUCHECK_PRODUCT_HOOKS("cublasD" name, handler, f64); \
  GPUCHECK_COMPLEX_HOOKS(name, handler)

GPUCHECK_REAL_AND_COMPLEX_HOOKS("gemm_v2", gemm);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("gemmStridedBatched", gemm_strided);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("gemmBatched", gemm_tables);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("gemv_v2", gemv);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("gemvStridedBatched", gemv_strided);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("gemvBatched", gemv_tables);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("syrk_v2", syrk);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("syr2k_v2", syr2k);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("syrkx", syr2k);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("symm_v2", symm);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("trmm_v2", trmm);
GPUCHECK_REAL_AND_COMPLEX_HOOKS("trsm_v2", trsm);
GPUCHECK_COMPLEX_HOOKS("gemm3m", gemm);
GPUCHECK_COMPLEX_HOOKS("herk_v2", syrk, real_parts);
GPUCHECK_COMPLEX_HOOKS("her2k_v2", syr2k, real_parts);
GPUCHECK_COMPLEX_HOOKS("herkx", syr2k, real_parts);
GPUCHECK_COMPLEX_HOOKS("hemm_v2", symm, real_parts);
GPUCHECK_PRODUCT_HOOKS("cublasHgemm", gemm, f16);
GPUCHECK_PRODUCT_HOOKS("cublasHgemmStridedBatched", gemm_strided, f16);
GPUCHECK_PRODUCT_HOOKS("cublasHgemmBatched", gemm_tables, f16);
GPUCHECK_PRODUCT_HOOKS("cublasCgemm3mStridedBatched", gemm_strided, complex_f32);
GPUCHECK_PRODUCT_HOOKS("cublasCgemm3mBatched", gemm_tables, complex_f32);
GPUCHECK_PRODUCT_HOOKS("cublasSgemmGroupedBatched", gemm_groups, f32);
GPUCHECK_PRODUCT_HOOKS("cublasDgemmGroupedBatched", gemm_groups, f64);
GPUCHECK_PRODUCT_HOOKS("cublasSgemmEx", gemm_in_f32);
GPUCHECK_PRODUCT_HOOKS("cublasCgemmEx", gemm_in_f32);
GPUCHECK_PRODUCT_HOOKS("cublasCgemm3mEx", gemm_in_f32);
GPUCHECK_PRODUCT_HOOKS("cublasGemmEx", gemm_ex);
GPUCHECK_PRODUCT_HOOKS("cublasGemmStridedBatchedEx", gemm_strided_ex);
GPUCHECK_PRODUCT_HOOKS("cublasGemmBatchedEx", gemm_tables_ex);
GPUCHECK_PRODUCT_HOOKS("cublasGemmGroupedBatchedEx", gemm_groups_ex);
GPUCHECK_PRODUCT_HOOKS("cublasHSHgemvStridedBatched", gemv_strided, f16);
GPUCHECK_PRODUCT_HOOKS("cublasHSHgemvBatched", gemv_tables, f16);
GPUCHECK_PRODUCT_HOOKS("cublasHSSgemvStridedBatched", gemv_strided, f16, f32);
GPUCHECK_PRODUCT_HOOKS("cublasHSSgemvBatched", gemv_tables, f16, f32);
GPUCHECK_PRODUCT_HOOKS("cublasTSTgemvStridedBatched", gemv_strided, bf16);
GPUCHECK_PRODUCT_HOOKS("cublasTSTgemvBatched", gemv_tables, bf16);
GPUCHECK_PRODUCT_HOOKS("cublasTSSgemvStridedBatched", gemv_strided, bf16, f32);
GPUCHECK_PRODUCT_HOOKS("cublasTSSgemvBatched", gemv_tables, bf16, f32);

}  // namespace gpucheck::cuda
