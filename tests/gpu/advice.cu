// Transfers and waits that waste time, and the guards against them.
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <numeric>

#include <gpucheck/gpucheck.h>

#include "arrays.cuh"

namespace {

constexpr int kLarge = 1 << 22;
constexpr size_t kLargeBytes = kLarge * sizeof(float);
constexpr int kSteps = 3000;
constexpr cudaMemcpyKind kUp = cudaMemcpyHostToDevice, kDown = cudaMemcpyDeviceToHost;

std::vector<float> counting(size_t count = kLarge) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0f);
  return values;
}

void compute(float* out, const float* in, int count = kLarge) { add_one<<<(count + 255) / 256, 256>>>(out, in, count); }

// Stands for the host's share of a step.
void think() {
  for (volatile int i = 0; i < 5000;) i = i + 1;
}

}  // namespace

// expect: redundant-transfer
SCENARIO(unchanged_weights_are_uploaded_on_every_step) {
  std::vector<float> weights = counting();
  const Array in(kLarge), out(kLarge);
  for (int step = 0; step < 20; ++step) {
    if (fixed) weights[kLarge / 3] += 1;
    ok(cudaMemcpy(in, weights.data(), kLargeBytes, kUp));  // <- here
    compute(out, in);
  }
}

// expect: redundant-transfer
SCENARIO(data_goes_to_the_host_and_straight_back) {
  std::vector<float> host = counting();
  const Array data(host);
  for (int step = 0; step < 20; ++step) {
    compute(data, data);
    ok(cudaMemcpy(host.data(), data, kLargeBytes, kDown));
    if (fixed) host.back() += 1;
    ok(cudaMemcpy(data, host.data(), kLargeBytes, kUp));  // <- here
  }
  compute(data, data);
}

// expect: redundant-transfer
SCENARIO(unchanged_data_is_downloaded_again) {
  std::vector<float> host = counting();
  const Array data(host), out(kLarge);
  compute(data, data);
  for (int step = 0; step < 20; ++step) {
    compute(fixed ? data : out, data);
    ok(cudaMemcpy(host.data(), data, kLargeBytes, kDown));  // <- here
  }
}

// expect: redundant-transfer
SCENARIO(output_is_uploaded_before_a_kernel_overwrites_it) {
  std::vector<float> host = counting();
  const Array in(host), out(kLarge);
  for (int step = 0; step < 20; ++step) {
    host[0] += 1;
    ok(cudaMemcpy(out, host.data(), kLargeBytes, kUp));  // <- here
    compute(out, in, fixed ? kLarge / 2 : kLarge);
    compute(in, out);
  }
}

// expect: redundant-transfer
SCENARIO(buffers_start_alike) {
  const std::vector<float> host = counting();
  const Array out(kLarge), buffers[8] = {Array(kLarge), Array(kLarge), Array(kLarge), Array(kLarge),
                                         Array(kLarge), Array(kLarge), Array(kLarge), Array(kLarge)};
  for (float* buffer : buffers) ok(cudaMemcpy(buffer, host.data(), kLargeBytes, kUp));  // <- here
  for (float* buffer : buffers) compute(fixed ? buffer : out, buffer);
}

// expect: redundant-sync
SCENARIO(host_waits_after_each_launch_unless_it_is_timing) {
  const Array data = ones();

  for (int step = 0; step < kSteps; ++step) {
    compute(data, data, kCount);
    ok(cudaDeviceSynchronize());  // <- here
    if (fixed) require(std::chrono::steady_clock::now().time_since_epoch().count() != 0);
    think();
  }
  require_all(data, kSteps + 1);
}

// expect: redundant-sync
SCENARIO(loss_is_fetched_on_every_step) {
  const Array data = ones();
  float loss = 0;
  for (int step = 0; step < kSteps; ++step) {
    compute(data, data, kCount);
    if (!fixed || step % 20 == 0) ok(cudaMemcpy(&loss, data, sizeof loss, kDown));  // <- here
    think();
  }
}

// expect: small-transfers
SCENARIO(samples_are_uploaded_between_launches) {
  const std::vector<float> samples = counting(kSteps * 16);
  const Array data(samples.size()), out;
  for (size_t step = 0; step < kSteps; ++step) {
    const size_t count = !fixed ? 16 : step == 0 ? samples.size() : 0;
    ok(cudaMemcpy(data + step * 16, &samples[step * 16], count * sizeof(float), kUp));  // <- here
    compute(out, data + step * 16, 16);
  }
}

// expect: redundant-transfer redundant-sync
// options: --no-transfers-in=step*
SCENARIO(guarded_range_downloads_and_waits) {
  const Array data = ones();
  float value = 0;
  nvtxRangePushA("step 1");
  compute(data, data, kCount);
  if (fixed) nvtxRangePop();
  ok(cudaMemcpy(&value, data, sizeof value, kDown));  // <- here
  ok(cudaDeviceSynchronize());                        // <- here
  nvtxRangePop();
}

// expect: redundant-transfer
SCENARIO(guarded_scope_uploads) {
  const Array data = ones(), other;
  const float value = 2;
  const gpucheck::TransferGuard guard;
  ok(fixed ? cudaMemcpy(other, data, kBytes, cudaMemcpyDefault) : cudaMemcpy(data, &value, 4, kUp));  // <- here
}

__managed__ int steps_done;

__global__ void count_step() { ++steps_done; }

// expect: redundant-sync
SCENARIO(wait_is_needed_for_a_managed_variable) {
  const Array data = ones();
  for (int step = 0; step < kSteps && steps_done < kSteps; ++step) {
    if (fixed) {
      count_step<<<1, 1>>>();
    } else {
      compute(data, data, kCount);
    }
    ok(cudaDeviceSynchronize());  // <- here
    think();
  }
}
