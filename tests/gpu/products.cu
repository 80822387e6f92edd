// Products whose operands depend on values on the device, on scales and on epilogues. The fp8 ones need Hopper.
// link: -lcublas -lcublasLt
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_fp8.h>

#include "arrays.cuh"

namespace {

using Bf16 = __nv_bfloat16;
using Fp8 = __nv_fp8_e4m3;

constexpr int kSide = 256;
constexpr int kCells = kSide * kSide;
constexpr float kOne = 1, kZero = 0;
constexpr cublasOperation_t kN = CUBLAS_OP_N;
constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;

template <class T>
ArrayOf<T> filled(size_t count, float value = 1) {
  return ArrayOf<T>(std::vector<T>(count, T(value)));
}

// The faulty twin writes only the first half.
template <class T>
void write_ones(T* data, size_t count) {
  const std::vector<T> values(fixed ? count : count / 2, T(1.0F));
  ok(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  ok(cudaDeviceSynchronize());
}

ArrayOf<void*> table(const std::vector<void*>& pointers) { return ArrayOf<void*>(pointers); }

template <class T>
T* const* as(const ArrayOf<void*>& pointers) {
  return reinterpret_cast<T* const*>(pointers.get());
}

class Blas {
 public:
  explicit Blas(cublasPointerMode_t mode = CUBLAS_POINTER_MODE_HOST) {
    ok(cublasCreate(&handle_));
    ok(cublasSetPointerMode(handle_, mode));
  }
  ~Blas() { ok(cublasDestroy(handle_)); }

  operator cublasHandle_t() const { return handle_; }

  void gemm(const float* alpha, const Bf16* a, const Bf16* b, const float* beta, float* c) const {
    ok(cublasGemmStridedBatchedEx(handle_, kN, kN, kSide, kSide, kSide, alpha, a, CUDA_R_16BF, kSide, 0, b, CUDA_R_16BF,
                                  kSide, 0, beta, c, CUDA_R_32F, kSide, kCells, 1, CUBLAS_COMPUTE_32F,
                                  CUBLAS_GEMM_DEFAULT));
  }

  void batch(float* const* a, float* const* b, float beta, float* const* c, int count = 2) const {
    ok(cublasSgemmBatched(handle_, kN, kN, kSide, kSide, kSide, &kOne, a, kSide, b, kSide, &beta, c, kSide, count));
  }

  void gemv_batch(float* const* a, float* const* x, float* const* y) const {
    ok(cublasSgemvBatched(handle_, kN, kSide, kSide, &kOne, a, kSide, x, 1, &kZero, y, 1, 2));
  }

  // Two groups of one product. The second has half the depth and twice the alpha.
  void groups(float* const* a, float* const* b, float second_beta, float* const* c) const {
    const cublasOperation_t ops[] = {kN, kN};
    const int sides[] = {kSide, kSide}, depths[] = {kSide, kSide / 2}, sizes[] = {1, 1};
    const float alphas[] = {1, 2}, betas[] = {0, second_beta};
    ok(cublasSgemmGroupedBatched(handle_, ops, ops, sides, sides, depths, alphas, a, sides, b, sides, betas, c, sides,
                                 2, sizes));
  }

  void syrk(const float* a, float beta, float* c) const {
    ok(cublasSsyrk(handle_, kLower, kN, kSide, kSide, &kOne, a, kSide, &beta, c, kSide));
  }

  void symm(cublasFillMode_t half, const float* a, const float* b, float* c) const {
    ok(cublasSsymm(handle_, CUBLAS_SIDE_LEFT, half, kSide, kSide, &kOne, a, kSide, b, kSide, &kZero, c, kSide));
  }

 private:
  cublasHandle_t handle_ = nullptr;
};

// D = A' B, for square matrices.
class Matmul {
 public:
  explicit Matmul(cudaDataType input, cudaDataType output = CUDA_R_32F) {
    ok(cublasLtCreate(&handle_));
    ok(cublasLtMatmulDescCreate(&description_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    ok(cublasLtMatrixLayoutCreate(&input_, input, kSide, kSide, kSide));
    ok(cublasLtMatrixLayoutCreate(&output_, output, kSide, kSide, kSide));
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  }
  ~Matmul() {
    ok(cublasLtMatrixLayoutDestroy(input_));
    ok(cublasLtMatrixLayoutDestroy(output_));
    ok(cublasLtMatmulDescDestroy(description_));
    ok(cublasLtDestroy(handle_));
  }

  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    ok(cublasLtMatmulDescSetAttribute(description_, attribute, &value, sizeof value));
  }

  void set_scales(const float* a, const float* b, cublasLtMatmulMatrixScale_t mode) const {
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, a);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, b);
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, mode);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, mode);
  }

  void set_aux(cublasLtEpilogue_t epilogue, const void* aux) const {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, aux);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t{kSide});
  }

  void run(const void* a, const void* b, void* d, const float* alpha = &kOne, const float* beta = &kZero) const {
    ok(cublasLtMatmul(handle_, description_, alpha, a, input_, b, input_, beta, d, output_, d, output_, nullptr,
                      workspace_, kWorkspaceBytes, nullptr));
    ok(cudaDeviceSynchronize());
  }

 private:
  static constexpr size_t kWorkspaceBytes = 32 << 20;

  ArrayOf<char> workspace_{kWorkspaceBytes};
  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulDesc_t description_ = nullptr;
  cublasLtMatrixLayout_t input_ = nullptr, output_ = nullptr;
};

template <class T>
void require_first(const ArrayOf<T>& data, float value) {
  if (fixed) require(static_cast<float>(download(data.get(), 2).front()) == value);
}

__global__ void set_late(float* scalar, float value) {
  constexpr int kNaps = 100;
  constexpr unsigned kNapNanoseconds = 200'000;
  for (int nap = 0; nap < kNaps; ++nap) __nanosleep(kNapNanoseconds);
  *scalar = value;
}

}  // namespace

// expect: uninit-read
SCENARIO(device_scalars_read_unwritten_matrices) {
  const Blas blas(CUBLAS_POINTER_MODE_DEVICE);
  const Matmul matmul(CUDA_R_16BF);
  const Array scalars(std::vector{kOne, kZero}), first(kCells), second(kCells), third(kCells);
  const ArrayOf<Bf16> good = filled<Bf16>(kCells), bad(kCells);
  write_ones(bad.get(), kCells);
  blas.gemm(scalars, good, bad, scalars + 1, first);                  // <- here
  blas.gemm(scalars, good, good, scalars + (fixed ? 1 : 0), second);  // <- here
  matmul.set(CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE);
  matmul.run(bad, good, third, scalars, scalars + 1);  // <- here
  for (const float* result : {first.get(), second.get(), third.get()}) require_all(result, kSide, kCells);
}

// expect: uninit-read
SCENARIO(device_scalars_unwritten) {
  const Blas blas(CUBLAS_POINTER_MODE_DEVICE);
  const Array alpha = ones_if_fixed(1), one = ones(1), zero = filled<float>(1, 0), first(kCells), second = ones(kCells);
  const auto in = filled<Bf16>(kCells);
  blas.gemm(alpha, in, in, zero, first);  // <- here
  blas.gemm(one, in, in, alpha, second);  // <- here
  require_all(first, kSide, kCells);
  require_all(second, kSide + 1, kCells);
}

// beta is 1 when the call is made, and 0 by the time that the product runs.
// expect: clean
SCENARIO(device_beta_is_read_in_stream_order) {
  const Blas blas(CUBLAS_POINTER_MODE_DEVICE);
  const Stream stream;
  const Array scalars = ones(2), warm = ones(kCells), fresh(kCells), captured(kCells);
  const auto in = filled<Bf16>(kCells);
  ok(cublasSetStream(blas, stream));
  blas.gemm(scalars, in, in, scalars + 1, warm);
  set_late<<<1, 1, 0, stream>>>(scalars + 1, 0);
  blas.gemm(scalars, in, in, scalars + 1, fresh);
  require_all(fresh, kSide, kCells);

  cudaGraph_t graph = nullptr;
  ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  blas.gemm(scalars, in, in, scalars + 1, captured);
  ok(cudaStreamEndCapture(stream, &graph));
  ok(cudaGraphDestroy(graph));
  ok(cublasSetStream(blas, nullptr));
}

// expect: uninit-read
SCENARIO(tables_lead_to_unwritten_matrices) {
  const Blas blas;
  const Array good = ones(kCells), bad = ones_if_fixed(kCells), out(2 * kCells), grouped(2 * kCells), y(2 * kSide);
  const auto goods = table({good, good}), mixed = table({good, bad}), outs = table({out, out + kCells});
  const auto groups = table({grouped, grouped + kCells}), ys = table({y, y + kSide});
  blas.batch(as<float>(goods), as<float>(mixed), 0, as<float>(outs));                 // <- here
  blas.gemv_batch(as<float>(mixed), as<float>(goods), as<float>(ys));                 // <- here
  blas.groups(as<float>(goods), as<float>(goods), fixed ? 0 : 1, as<float>(groups));  // <- here
  require_all(out, kSide, 2 * kCells);
  require_all(grouped, kSide, 2 * kCells);
  require_all(y, kSide, 2 * kSide);
}

// The table is uploaded with half its size, and the product then faults.
// expect: uninit-read
SCENARIO(table_half_written) {
  const Blas blas;
  const Array in = ones(kCells), out(2 * kCells);
  const std::vector<void*> pointers{in, in};
  const ArrayOf<void*> ins(2), good = table(pointers), outs = table({out, out + kCells});
  ok(cudaMemcpy(ins, pointers.data(), (fixed ? 2 : 1) * sizeof(void*), cudaMemcpyHostToDevice));
  blas.batch(as<float>(ins), as<float>(good), 0, as<float>(outs));  // <- here
  require_all(out, kSide, 2 * kCells);
}

// expect: out-of-bounds
SCENARIO(table_leads_past_the_end) {
  const Blas blas;
  const Array in = ones(2 * kCells), out(2 * kCells);
  const auto ins = table({in, in + kCells + (fixed ? 0 : 4)}), outs = table({out, out + kCells});
  blas.batch(as<float>(ins), as<float>(ins), 0, as<float>(outs));  // <- here
  require_all(out, kSide, 2 * kCells);
}

// expect: clean
SCENARIO(tables_pass_over_unwritten_gaps) {
  const Blas blas;
  const Array in = ones(kCells), spaced(3 * kCells), out(2 * kCells);
  const auto ins = table({in, in}), middles = table({spaced + 2 * kCells, spaced}), outs = table({out, out + kCells});
  blas.batch(as<float>(ins), as<float>(ins), 0, as<float>(middles));
  blas.batch(as<float>(middles), as<float>(ins), 0, as<float>(outs));
  require_all(out, kCells, 2 * kCells);
}

// Only the lower triangle of `gram` is ever written.
// expect: uninit-read
SCENARIO(wrong_triangle) {
  const Blas blas;
  const Array in = ones(kCells), gram(kCells), out(kCells), added(kCells);
  blas.syrk(in, 0, gram);
  blas.syrk(in, 1, gram);
  blas.symm(fixed ? kLower : CUBLAS_FILL_MODE_UPPER, gram, in, out);  // <- here
  blas.syrk(in, fixed ? 0 : 1, added);                                // <- here
  require_all(out, 2 * kCells, kCells);
}

// expect: uninit-read
SCENARIO(fp8_scales_unwritten) {
  const Matmul by_tensor(CUDA_R_8F_E4M3), by_row(CUDA_R_8F_E4M3, CUDA_R_16BF);
  const auto in = filled<Fp8>(kCells);
  const Array good = ones(kSide), scalar = ones_if_fixed(1), vector(kSide), first(kCells);
  const ArrayOf<Bf16> second(kCells);
  write_ones(vector.get(), kSide);
  by_tensor.set_scales(good, scalar, CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F);
  by_tensor.run(in, in, first);  // <- here
  by_row.set_scales(vector, good, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
  by_row.run(in, in, second);  // <- here
  require_all(first, kSide, kCells);
  require_first(second, kSide);
}

// Each line of B's scales has two squares, and is padded to four with words that nothing writes.
// expect: uninit-read
SCENARIO(fp8_block_scales_unwritten) {
  const Matmul matmul(CUDA_R_8F_E4M3, CUDA_R_16BF);
  const auto in = filled<Fp8>(kCells);
  const Array blocks(2 * kSide), squares(8);
  const ArrayOf<Bf16> out(kCells);
  write_ones(blocks.get(), 2 * kSide);
  for (float* line : {squares.get(), squares + 4}) fill<<<1, 2>>>(line, 1, 2);
  matmul.set_scales(blocks, squares, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
  matmul.set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F);
  matmul.run(in, in, out);  // <- here
  require_first(out, kSide);
}

// With a float output, the bias of an fp8 product is bf16.
// expect: uninit-read
SCENARIO(fp8_bias_half_written) {
  const Matmul matmul(CUDA_R_8F_E4M3);
  const auto in = filled<Fp8>(kCells);
  const ArrayOf<Bf16> bias(kSide);
  const Array out(kCells);
  write_ones(bias.get(), kSide);
  matmul.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
  matmul.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.get());
  matmul.run(in, in, out);  // <- here
  require_all(out, kSide + 1, kCells);
}

// The faulty twin runs the backward pass without the forward pass. Both passes write fresh buffers.
// expect: uninit-read
SCENARIO(gelu_gradient_of_unwritten_input) {
  const Matmul forward(CUDA_R_16F, CUDA_R_16F), backward(CUDA_R_16F, CUDA_R_16F);
  const auto in = filled<__half>(kCells, 0.25F);
  const ArrayOf<__half> saved(kCells), out(kCells), gradient(kCells), bias_gradient(kSide);
  forward.set_aux(CUBLASLT_EPILOGUE_GELU_AUX, saved);
  if (fixed) forward.run(in, in, out);
  backward.set_aux(CUBLASLT_EPILOGUE_DGELU_BGRAD, saved);
  backward.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias_gradient.get());
  backward.run(in, in, gradient);  // <- here
  require_first(saved, kSide / 16);
}

// Read as a float, beta is never 0.
// expect: uninit-read
SCENARIO(old_compute_type_takes_halves) {
  const Blas blas;
  const ArrayOf<__half> in = filled<__half>(kCells), out(kCells);
  const __half scalars[] = {1.0F, 0.0F, fixed ? 0.0F : 1.0F, 1.0F};
  const auto gemm = [&] {
    return cublasGemmEx(blas, kN, kN, kSide, kSide, kSide, scalars, in, CUDA_R_16F, kSide, in, CUDA_R_16F, kSide,
                        scalars + 2, out, CUDA_R_16F, kSide, static_cast<cublasComputeType_t>(CUDA_R_16F),
                        CUBLAS_GEMM_DEFAULT);
  };
  ok(gemm());  // <- here
  require_first(out, kSide);
}
