// Stands in for these kernels in a build without the toolkit. No unit gets room, so the rest is never called.
#include <cstdlib>

#include "pixels/pixels.hpp"

namespace gpucheck::nn::pixels {

// NOLINTBEGIN(readability-named-parameter)
Rooms<size_t> rooms_for(const Geometry&, size_t, const Stream&) { return {}; }

void from_planes(View<Bf16>, In, int, const Pass&) { std::abort(); }
void to_planes(Out, View<const Bf16>, int, const Pass&) { std::abort(); }
void pack_weights(std::span<const Unit>, const Stream&) { std::abort(); }
void convolve(const Unit&, const Stream&) { std::abort(); }
void convolve_backward(View<Bf16>, View<const Bf16>, const Unit&, const Stream&) { std::abort(); }
void normalize(const Unit&, Nonlinearity, const Stream&) { std::abort(); }
void normalize_and_add(const Unit&, View<const Bf16>, Nonlinearity, const Stream&) { std::abort(); }
void normalize_and_add(const Unit&, const Unit&, Nonlinearity, const Stream&) { std::abort(); }
void normalize_backward(const Unit&, Nonlinearity, const Stream&) { std::abort(); }
void weight_gradients(std::span<const Unit>, const Stream&) { std::abort(); }
// NOLINTEND(readability-named-parameter)

}  // namespace gpucheck::nn::pixels
