// cuBLAS and cuBLASLt.
// link: -lcublas -lcublasLt
#include <cublasLt.h>
#include <cublas_v2.h>

#include "arrays.cuh"

namespace {

constexpr int kSide = 64;
constexpr int kCells = kSide * kSide;
constexpr float kOne = 1, kZero = 0;

// Products of square matrices, so that a scenario's line shows only what varies.
class Blas {
 public:
  Blas() { ok(cublasCreate(&handle_)); }
  ~Blas() { ok(cublasDestroy(handle_)); }

  operator cublasHandle_t() const { return handle_; }

  void gemm(const float* a, const float* b, float beta, float* c, int lda = kSide, int ldc = kSide) const {
    ok(cublasSgemm(handle_, CUBLAS_OP_N, CUBLAS_OP_N, kSide, kSide, kSide, &kOne, a, lda, b, kSide, &beta, c, ldc));
  }

  void gemm_ex(const __half* a, const __half* b, float beta, float* c) const {
    ok(cublasGemmEx(handle_, CUBLAS_OP_T, CUBLAS_OP_N, kSide, kSide, kSide, &kOne, a, CUDA_R_16F, kSide, b, CUDA_R_16F,
                    kSide, &beta, c, CUDA_R_32F, kSide, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

  // Every product shares `b`.
  void gemm_batched(const float* a, const float* b, float beta, float* c, int batches) const {
    ok(cublasSgemmStridedBatched(handle_, CUBLAS_OP_N, CUBLAS_OP_N, kSide, kSide, kSide, &kOne, a, kSide, kCells, b,
                                 kSide, 0, &beta, c, kSide, kCells, batches));
  }

  void gemv(const float* a, const float* x, float beta, float* y, int step_x = 1) const {
    ok(cublasSgemv(handle_, CUBLAS_OP_N, kSide, kSide, &kOne, a, kSide, x, step_x, &beta, y, 1));
  }

 private:
  cublasHandle_t handle_ = nullptr;
};

void lt_matmul(const float* a, const float* b, float beta, const float* c, float* d, const float* bias = nullptr) {
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t matmul = nullptr;
  cublasLtMatrixLayout_t square = nullptr;
  ok(cublasLtCreate(&handle));
  ok(cublasLtMatmulDescCreate(&matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  ok(cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, kSide, kSide, kSide));
  if (bias != nullptr) {
    const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    ok(cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue));
    ok(cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
  }
  ok(cublasLtMatmul(handle, matmul, &kOne, a, square, b, square, &beta, c, square, d, square, nullptr, nullptr, 0,
                    nullptr));
  ok(cudaDeviceSynchronize());
  ok(cublasLtMatrixLayoutDestroy(square));
  ok(cublasLtMatmulDescDestroy(matmul));
  ok(cublasLtDestroy(handle));
}

}  // namespace

// expect: uninit-read
// builds: shared
SCENARIO(unwritten_inputs) {
  const Blas blas;
  const Array good = ones(kCells), bad = ones_if_fixed(kCells), out(3 * kCells), y(kSide);
  const auto good_halves = ones<__half>(kCells), bad_halves = ones_if_fixed<__half>(kCells);
  blas.gemm(good, bad, 0, out);                                 // <- here
  blas.gemm_ex(bad_halves, good_halves, 0, out + kCells);       // <- here
  lt_matmul(bad, good, 0, out + 2 * kCells, out + 2 * kCells);  // <- here
  blas.gemv(good, bad, 0, y);                                   // <- here
  require_all(out, kSide, 3 * kCells);
  require_all(y, kSide, kSide);
}

// expect: uninit-read
SCENARIO(beta_reads_a_fresh_output) {
  const Blas blas;
  const Array in = ones(2 * kCells);
  const auto halves = ones<__half>(kCells);
  const Array c(kCells), batch(2 * kCells), y(kSide), addend(kCells), d(kCells);
  const float beta = fixed ? 0 : 1;
  blas.gemm_ex(halves, halves, beta, c);      // <- here
  blas.gemm_batched(in, in, beta, batch, 2);  // <- here
  blas.gemv(in, in, beta, y);                 // <- here
  lt_matmul(in, in, beta, addend, d);         // <- here
  for (const float* result : {c.get(), batch + kCells, d.get()}) require_all(result, kSide, kCells);
  require_all(y, kSide, kSide);
}

// expect: uninit-read
SCENARIO(last_batch_and_bias_unwritten) {
  const Blas blas;
  const Array a(3 * kCells), b = ones(kCells), bias = ones_if_fixed(kSide), batch(3 * kCells), d(kCells);
  fill<<<3 * kCells / kThreads, kThreads>>>(a, 1, (fixed ? 3 : 2) * kCells);
  blas.gemm_batched(a, b, 0, batch, 3);  // <- here
  lt_matmul(b, b, 0, d, d, bias);        // <- here
  require_all(batch, kSide, 3 * kCells);
  require_all(d, kSide + 1, kCells);
}

// No hook describes axpy, so its kernel is traced.
// expect: uninit-read
SCENARIO(axpy_adds_to_unwritten) {
  const Blas blas;
  const Array x = ones(), y = ones_if_fixed();
  ok(cublasSaxpy(blas, kCount, &kOne, x, 1, y, 1));  // <- here
  require_all(y, 2);
}

// expect: out-of-bounds
SCENARIO(wrong_leading_dimension) {
  const Blas blas;
  const Array in = ones(kCells), x = ones(kSide), first(kCells), second(kCells), y(kSide);
  const int leading = fixed ? kSide : kSide + 1;
  blas.gemm(in, in, 0, first, leading);          // <- here
  blas.gemm(in, in, 0, second, kSide, leading);  // <- here
  blas.gemv(in, x, 0, y, fixed ? 1 : 2);         // <- here
  require_all(first, kSide, kCells);
  require_all(second, kSide, kCells);
}

// expect: host-pointer
SCENARIO(host_matrix) {
  const Blas blas;
  const std::vector<float> host(kCells, 1);
  const Array device(host), out(kCells);
  blas.gemm(fixed ? device.get() : host.data(), device, 0, out);  // <- here
  require_all(out, kSide, kCells);
}

// expect: use-after-free
SCENARIO(freed_matrix) {
  const Blas blas;
  const Array kept = ones(kCells), out(kCells);
  const float* freed = ones(kCells).get();
  blas.gemm(kept, fixed ? kept.get() : freed, 0, out);  // <- here
  require_all(out, kSide, kCells);
}

// expect: clean
SCENARIO(gaps_device_scalars_and_capture) {
  const Blas blas;
  const Stream stream;
  const Array in = ones(kCells), with_gaps(2 * kCells), out(kCells), captured(kCells);
  // Only the upper half of each column is ever written or read.
  blas.gemm(in, in, 0, with_gaps, kSide, 2 * kSide);
  blas.gemm(with_gaps, in, 0, out, 2 * kSide);
  require_all(out, kCells, kCells);

  float total = 0;
  ok(cublasSdot(blas, kCells, in, 1, in, 1, &total));
  require(total == kCells);

  const Array scalars(std::vector{kOne, kZero}), fresh(kCells);
  ok(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE));
  ok(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, kSide, kSide, kSide, scalars, in, kSide, in, kSide, scalars + 1, fresh,
                 kSide));
  ok(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_HOST));
  require_all(fresh, kSide, kCells);

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  ok(cublasSetStream(blas, stream));
  ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  blas.gemm(in, in, 0, captured);
  ok(cudaStreamEndCapture(stream, &graph));
  ok(cudaGraphInstantiate(&exec, graph));
  for (int step = 0; step < 3; ++step) ok(cudaGraphLaunch(exec, stream));
  require_all(captured, kSide, kCells);
  ok(cudaGraphExecDestroy(exec));
  ok(cudaGraphDestroy(graph));
  ok(cublasSetStream(blas, nullptr));
}
