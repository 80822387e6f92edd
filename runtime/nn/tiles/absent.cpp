// Stands in for the tiled kernels in a build without the toolkit. Nothing suits them, so the rest is never called.
#include <cstdlib>

#include "ops/gpu.hpp"
#include "tiles/tiles.hpp"

gpucheck::nn::ops::Gpu gpucheck::nn::ops::gpu_of(const Stream& /*stream*/) { return {}; }

namespace gpucheck::nn::tiles {

// NOLINTBEGIN(readability-named-parameter)
bool dense(const ForwardPass&, const Parameter&, const Parameter&, ops::Nonlinearity) { return false; }
bool dense_backward(const BackwardPass&, Parameter&, Parameter&, ops::Nonlinearity) { return false; }
size_t convolution_room(const ops::Window&, size_t, size_t, const Stream&) { return 0; }
bool suits_attention(Heads, const Stream&) { return false; }
bool suits_gelu_product(size_t, size_t, size_t, const Stream&) { return false; }
bool sweep(const Sweep&, In, In, const Stream&) { return false; }
bool sweep_backward(const Sweep&, In, const Stream&) { return false; }

void convolve(const ForwardPass&, const Convolution&) { std::abort(); }
void convolve_backward(const BackwardPass&, const Convolution&) { std::abort(); }
void gelu_product(View<Bf16>, View<Bf16>, Matrix<const Bf16>, View<const Bf16>, View<const Bf16>, const Stream&) {
  std::abort();
}
ops::Sum gelu_product_backward(ops::Sum::Into, View<Bf16>, View<const Bf16>, Matrix<const Bf16>, View<const Bf16>,
                               const Stream&) {
  std::abort();
}
template <class T>
void attend(const Attention<T>&, const Stream&) {
  std::abort();
}
template <class T>
void attend_backward(const Attention<T>&, View<T>, ops::Read<T>, const Stream&) {
  std::abort();
}
// NOLINTEND(readability-named-parameter)

template void attend(const Attention<float>&, const Stream&);
template void attend(const Attention<Bf16>&, const Stream&);
template void attend_backward(const Attention<float>&, Out, In, const Stream&);
template void attend_backward(const Attention<Bf16>&, View<Bf16>, View<const Bf16>, const Stream&);

}  // namespace gpucheck::nn::tiles
