// The operands of cuBLASLt's matmul. The enums have cuBLASLt's codes, and a newer library may give others.
#pragma once

#include "engine/products/product.hpp"

namespace gpucheck {

struct LtMatrix {
  enum class Order : int32_t { unknown = -1, columns = 0, rows = 1 };
  enum class Batching : int32_t { strided = 0, table = 1 };

  const void* data = nullptr;
  DataType type = DataType::unknown;
  Order order = Order::columns;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int32_t batches = 1;
  int64_t stride = 0;
  Batching batching = Batching::strided;
};

struct LtScale {
  enum class Mode : int32_t {
    scalar = 0,
    blocks_of_16 = 1,
    blocks_of_32 = 2,
    outer_vector = 3,
    blocks_of_128 = 4,
    squares_of_128 = 5,
  };

  const void* data = nullptr;
  Mode mode = Mode::scalar;
};

// The bias or the auxiliary matrix of an epilogue.
struct LtExtra {
  const void* data = nullptr;
  DataType type = DataType::unknown;  // if the program left it to the default
  int64_t stride = 0;
  int64_t leading = 0;
};

struct LtMatmul {
  enum class Scalars : int32_t { host = 0, device = 1, vectors = 2, alpha_vector = 3, alpha_vector_host_beta = 4 };

  // The bits of cublasLtEpilogue_t.
  static constexpr uint32_t kPlain = 1, kRelu = 2, kBias = 4, kReluGradient = 8, kBiasGradient = 16, kGelu = 32,
                            kGeluGradient = 64, kAux = 128, kGradientFromA = 256, kGradientFromB = 512;
  static constexpr uint32_t kWritesBias = kBiasGradient | kGradientFromA | kGradientFromB;

  // Only such products take scales.
  bool is_scaled() const { return is_narrow_float(a.type) || is_narrow_float(d.type); }

  LtMatrix a, b, c, d;
  bool transposes_a = false;
  bool fills_a_triangle = false;

  Scalars scalars = Scalars::host;
  DataType scalar_type = DataType::unknown;
  const void* alpha = nullptr;
  const void* beta = nullptr;
  int64_t alpha_vector_stride = 0;
  bool has_scalars_per_batch = false;

  uint32_t epilogue = kPlain;
  LtExtra bias, aux;

  LtScale a_scale, b_scale, c_scale, d_scale, aux_scale, d_out_scale;
  const void* d_amax = nullptr;
  const void* aux_amax = nullptr;
};

// False if the call multiplies nothing.
bool add_matmul(Product& product, const LtMatmul& call);

}  // namespace gpucheck
