#include "kernels.hpp"

using namespace gpucheck;

void add_scaled(View<float> sum, View<const float> term, float factor, const Stream& stream) {
  const auto kernel = [factor] GPUCHECK_KERNEL(size_t i, float* total, const float* x) { total[i] += factor * x[i]; };
  launch("add_scaled", stream, sum.size(), kernel, updates(sum), reads(term));
}

void gather(View<int> to, View<const int> from, View<const int> indices, const Stream& stream) {
  const auto kernel = [] GPUCHECK_KERNEL(size_t i, int* out, const int* in, const int* at) { out[i] = in[at[i]]; };
  launch("gather", stream, to.size(), kernel, writes(to), reads_some(from), reads(indices));
}
