// All of this folder's kernels in one translation unit, as in ops/ops.cu.
#include "pixels/convolve.cuh"
#include "pixels/normalize.cuh"
#include "pixels/packed_weights.cuh"
#include "pixels/planes.cuh"
#include "pixels/rooms.cuh"
#include "pixels/weight_gradients.cuh"
