#include "engine/products/blas_lt.hpp"

namespace gpucheck {
namespace {

constexpr uint64_t kFloatBytes = 4;

constexpr uint64_t blocks_in(uint64_t count, uint64_t block) { return (count + block - 1) / block; }

void set_scalars(Product& product, const LtMatmul& call) {
  using enum LtMatmul::Scalars;
  if (call.has_scalars_per_batch) return;
  if (call.scalars == host || call.scalars == device) {
    product.alpha = Scalar::at(call.alpha, call.scalar_type, call.scalars == device);
    product.beta = Scalar::at(call.beta, call.scalar_type, call.scalars == device);
    return;
  }
  if (call.scalars == vectors) {
    product.beta = Scalar::at(call.beta, call.scalar_type, true, call.d.rows);
  } else if (call.scalars == alpha_vector) {
    product.beta = {Scalar::Value::zero};
  } else if (call.scalars == alpha_vector_host_beta) {
    product.beta = Scalar::at(call.beta, call.scalar_type, false);
  } else {
    return;
  }
  // A vector scales the finished product, so its zeros spare no reads.
  product.alpha = {Scalar::Value::nonzero};
  const Matrix alphas{call.alpha, call.scalar_type, call.d.rows, call.alpha_vector_stride};
  if (!product.add(alphas, call.d.rows, 1, call.d.batches, "alpha", ReadIf::always)) product.add_unknown(call.alpha);
}

void add_matrix(Product& product, const LtMatrix& matrix, const char* role, ReadIf read, bool writes = false) {
  if (!writes && product.resolved(read) == ReadIf::never) return;
  const bool by_rows = matrix.order == LtMatrix::Order::rows;
  const bool is_table = matrix.batching == LtMatrix::Batching::table;
  const bool is_plain = (by_rows || matrix.order == LtMatrix::Order::columns) &&
                        (is_table || matrix.batching == LtMatrix::Batching::strided);
  const int64_t length = by_rows ? matrix.columns : matrix.rows;
  // A leading dimension of 0 repeats one line.
  const bool repeats = matrix.leading == 0 && read == ReadIf::beta;
  const int64_t lines = repeats ? 1 : by_rows ? matrix.rows : matrix.columns;
  const Matrix plain{matrix.data, matrix.type, repeats ? length : matrix.leading, matrix.stride, is_table};
  product.lacks_a_matrix |= !is_plain || !product.add(plain, length, lines, matrix.batches, role, read, writes);
}

// Only the size of the default matters: with fp8 or fp4 factors it is fp16 or bf16, whatever the output.
DataType bias_type(const LtMatmul& call) {
  if (call.bias.type != DataType::unknown) return call.bias.type;
  if (bits_of(call.a.type) == 0) return DataType::unknown;
  if (is_narrow_float(call.a.type)) return DataType::bf16;
  return call.d.type == DataType::i8 ? call.scalar_type : call.d.type;
}

void add_bias(Product& product, const LtMatmul& call) {
  const bool writes = (call.epilogue & LtMatmul::kWritesBias) != 0;
  if (call.bias.data == nullptr || (!writes && (call.epilogue & LtMatmul::kBias) == 0)) return;
  const int64_t length = (call.epilogue & LtMatmul::kGradientFromB) != 0 ? call.d.columns : call.d.rows;
  if (!product.add({call.bias.data, bias_type(call), length, call.bias.stride}, length, 1, call.d.batches,
                   writes ? "the bias gradient" : "the bias", writes ? ReadIf::never : ReadIf::always, writes)) {
    product.add_unknown(call.bias.data);
  }
}

// The scales of a matrix that has `outer` lines of `inner` values. Padding is left out, since it may be unwritten.
void add_scale(Product& product, const LtMatmul& call, const LtScale& scale, uint64_t outer, uint64_t inner,
               const char* role, ReadIf read, bool writes = false) {
  using enum LtScale::Mode;
  if (scale.data == nullptr) return;
  const auto add = [&](uint64_t row_bytes, uint64_t rows = 1, uint64_t pitch = 0) {
    product.add({address_of(scale.data), row_bytes, rows, pitch}, role, read, writes);
  };
  if (scale.mode == scalar) return add(kFloatBytes);
  // In a batch through tables, the other kinds may be tables too.
  if (call.d.batching != LtMatrix::Batching::strided) return product.add_unknown(scale.data);

  constexpr uint64_t kBlock = 128;
  // Small blocks have scales of one byte, in tiles of 128 lines by 4 blocks. Large squares are padded to fours too.
  constexpr uint64_t kTileLines = 128, kTileBlocks = 4, kTileBytes = kTileLines * kTileBlocks;
  // Where the scales of a batch's later matrices lie is not documented.
  bool is_whole = call.d.batches == 1;
  if (scale.mode == outer_vector) {
    add(kFloatBytes * outer);
  } else if (scale.mode == blocks_of_128) {
    add(kFloatBytes * outer * blocks_in(inner, kBlock));
  } else if (scale.mode == squares_of_128) {
    const uint64_t blocks = blocks_in(inner, kBlock);
    add(kFloatBytes * blocks, blocks_in(outer, kBlock), kFloatBytes * round_up(blocks, kTileBlocks));
  } else if (scale.mode == blocks_of_16 || scale.mode == blocks_of_32) {
    const uint64_t blocks = blocks_in(inner, scale.mode == blocks_of_16 ? 16 : 32);
    add(blocks / kTileBlocks * kTileBytes, outer / kTileLines, blocks_in(blocks, kTileBlocks) * kTileBytes);
    is_whole &= blocks % kTileBlocks == 0 && outer % kTileLines == 0;
  } else {
    is_whole = false;
  }
  if (!is_whole) product.add_unknown(scale.data);
}

void add_amax(Product& product, const void* amax, const char* role) {
  if (amax != nullptr) product.add({address_of(amax), kFloatBytes}, role, ReadIf::never, true);
}

void add_aux(Product& product, const LtMatmul& call) {
  if (call.aux.data == nullptr || (call.epilogue & LtMatmul::kAux) == 0) return;
  const bool is_mask = (call.epilogue & (LtMatmul::kRelu | LtMatmul::kReluGradient)) != 0;
  const bool writes = (call.epilogue & (LtMatmul::kRelu | LtMatmul::kGelu)) != 0;
  const DataType type = call.aux.type != DataType::unknown ? call.aux.type : call.d.type;
  const auto extent = column_major(call.aux.data, is_mask ? 1 : bits_of(type), call.d.rows, call.d.columns,
                                   call.aux.leading, call.d.batches, call.aux.stride);
  if (!extent) return product.add_unknown(call.aux.data);
  product.add(*extent, is_mask ? "the ReLU mask" : "the GELU input", writes ? ReadIf::never : ReadIf::always, writes);
  if (is_mask || !writes) return;
  add_amax(product, call.aux_amax, "the GELU input's amax");
  if (is_narrow_float(type)) {
    add_scale(product, call, call.aux_scale, call.d.columns, call.d.rows, "the GELU input's scale", ReadIf::always);
  }
}

void add_scales(Product& product, const LtMatmul& call) {
  const int64_t m = call.d.rows;
  const int64_t n = call.d.columns;
  const int64_t k = call.transposes_a ? call.a.rows : call.a.columns;
  add_scale(product, call, call.a_scale, m, k, "the scale of A", ReadIf::alpha);
  add_scale(product, call, call.b_scale, n, k, "the scale of B", ReadIf::alpha);
  // A wide matrix needs no scale, and frameworks pass one all the same.
  if (is_narrow_float(call.c.type)) add_scale(product, call, call.c_scale, n, m, "the scale of C", ReadIf::beta);
  if (is_narrow_float(call.d.type)) {
    add_scale(product, call, call.d_scale, n, m, "the scale of D", ReadIf::always);
    add_scale(product, call, call.d_out_scale, n, m, "the output scale of D", ReadIf::never, true);
  }
  add_amax(product, call.d_amax, "the amax of D");
}

}  // namespace

bool add_matmul(Product& product, const LtMatmul& call) {
  if (call.d.rows <= 0 || call.d.columns <= 0 || call.d.batches <= 0) return false;
  set_scalars(product, call);
  add_matrix(product, call.a, "A", ReadIf::alpha);
  add_matrix(product, call.b, "B", ReadIf::alpha);
  if (call.fills_a_triangle) {
    product.lacks_a_matrix = true;
  } else {
    add_matrix(product, call.c, "C", ReadIf::beta);
    add_matrix(product, call.d, "D", ReadIf::never, true);
  }
  if (call.is_scaled()) add_scales(product, call);
  if (call.epilogue < 2 * LtMatmul::kGradientFromB && call.d.batching == LtMatrix::Batching::strided) {
    add_bias(product, call);
    add_aux(product, call);
  } else if (call.epilogue != LtMatmul::kPlain) {
    product.add_unknown(call.bias.data);
    product.add_unknown(call.aux.data);
  }
  return true;
}

}  // namespace gpucheck
