// The descriptors through which kernels use the tensor copy engine.
#include "intercept/cuda/driver_call.hpp"

namespace gpucheck::cuda {
namespace {

// Without a size, the map is taken to reach the end of its buffer.
CUresult note(Call& call, const Extent& mapped) {
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) call.engine.tell(Described{.address = mapped.address, .tensor_map = mapped});
  return status;
}

template <class... Rest>
CUresult encode(Call& call, CUtensorMap* /*map*/, CUtensorMapDataType /*type*/, cuuint32_t rank, void* address,
                const cuuint64_t* sizes, const cuuint64_t* strides, Rest... /*unused*/) {
  // A dense tensor ends where its outermost dimension does.
  uint64_t bytes = 0;
  for (cuuint32_t i = 1; sizes != nullptr && strides != nullptr && i < std::min(rank, 5U); ++i) {
    bytes = std::max(bytes, sizes[i] * strides[i - 1]);
  }
  return note(call, {address_of(address), bytes});
}

CUresult replace_address(Call& call, CUtensorMap* /*map*/, void* address) { return note(call, {address_of(address)}); }

using Sizes = const cuuint32_t*;
constexpr auto encode_tiled = encode<Sizes, Sizes, int, int, int, int>;
constexpr auto encode_im2col = encode<const int*, const int*, cuuint32_t, cuuint32_t, Sizes, int, int, int, int>;
constexpr auto encode_im2col_wide = encode<int, int, cuuint32_t, cuuint32_t, Sizes, int, int, int, int, int>;

}  // namespace

GPUCHECK_HOOK("cuTensorMapEncodeTiled", "", 12000, encode_tiled);
GPUCHECK_HOOK("cuTensorMapEncodeIm2col", "", 12000, encode_im2col);
GPUCHECK_HOOK("cuTensorMapEncodeIm2colWide", "", 12080, encode_im2col_wide);
GPUCHECK_HOOK("cuTensorMapReplaceAddress", "", 12000, replace_address);

}  // namespace gpucheck::cuda
