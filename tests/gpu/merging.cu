// Which faults are one finding, and which waits inside Thrust are worth advice.
#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/extrema.h>
#include <thrust/find.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/transform.h>

#include "arrays.cuh"

namespace {

constexpr int kSteps = 2000;

struct Next {
  __host__ __device__ float operator()(float value) const { return value + 1; }
};

struct IsPositive {
  __host__ __device__ bool operator()(float value) const { return value > 0; }
};

// Stands for the host's share of a step.
void think() {
  for (volatile int i = 0; i < 5000;) i = i + 1;
}

}  // namespace

__global__ void blend(float* out, const float* weights) {
  out[threadIdx.x] = 2 * weights[threadIdx.x] + 1;  // <- here
}

// expect: uninit-read
// findings: 1
SCENARIO(one_line_is_launched_from_three_places) {
  const Array weights = ones_if_fixed(), out(kCount);
  blend<<<1, 8>>>(out, weights);    // <- here
  blend<<<1, 64>>>(out, weights);   // <- here
  blend<<<1, 256>>>(out, weights);  // <- here
  require_all(out, 3, 256);
}

// expect: uninit-read
// findings: 2
SCENARIO(one_line_reads_two_buffers) {
  const Array first = ones_if_fixed();
  const Array second = ones_if_fixed();
  const Array out(kCount);
  blend<<<1, 256>>>(out, first);   // <- here
  blend<<<1, 256>>>(out, second);  // <- here
  require_all(out, 3, 256);
}

// expect: uninit-read
// findings: 2
SCENARIO(a_librarys_kernel_is_called_from_two_places) {
  const Array in = ones_if_fixed(), out(kCount);
  thrust::transform(thrust::device, in.get(), in.get() + kCount, out.get(), Next{});  // <- here
  thrust::transform(thrust::device, in.get(), in.get() + kCount, out.get(), Next{});  // <- here
  require_all(out, 2);
}

// The fixed twin is what shows that algorithms which return a value get no advice.
// expect: redundant-sync
// findings: 1
SCENARIO(the_program_waits_beside_algorithms_that_return_values) {
  thrust::device_vector<float> values(kCount), kept(kCount);
  thrust::sequence(values.begin(), values.end());
  const Array in = ones(), out(kCount);
  for (int step = 0; step < kSteps; ++step) {
    add_one<<<kBlocks, kThreads>>>(out, in, kCount);
    if (!fixed) cudaDeviceSynchronize();  // <- here
    think();
    require(thrust::reduce(values.begin(), values.end()) == kCount * (kCount - 1) / 2);
    require(thrust::find(values.begin(), values.end(), 7.0f) - values.begin() == 7);
    require(thrust::count_if(values.begin(), values.end(), IsPositive{}) == kCount - 1);
    require(thrust::max_element(values.begin(), values.end()) == values.end() - 1);
    require(thrust::copy_if(values.begin(), values.end(), kept.begin(), IsPositive{}) == kept.end() - 1);
  }
}

// expect: redundant-sync
SCENARIO(transform_waits_on_every_step) {
  thrust::device_vector<float> values(kCount);
  for (int step = 0; step < kSteps; ++step) {
    if (fixed) {
      thrust::transform(thrust::cuda::par_nosync, values.begin(), values.end(), values.begin(), Next{});
    } else {
      thrust::transform(values.begin(), values.end(), values.begin(), Next{});  // <- here
    }
    think();
  }
  require(values[0] == kSteps);
}

// expect: redundant-sync
SCENARIO(an_element_is_fetched_on_every_step) {
  thrust::device_vector<float> values(kCount);
  float* const data = thrust::raw_pointer_cast(values.data());
  float last = 0;
  for (int step = 1; step <= kSteps; ++step) {
    add_one<<<kBlocks, kThreads>>>(data, data, kCount);
    if (!fixed || step == kSteps) last = values[0];  // <- here
    think();
  }
  require(last == kSteps);
}
