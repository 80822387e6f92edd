// The CPU's use of managed memory.
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "arrays.cuh"

namespace {

class Managed {
 public:
  explicit Managed(size_t count) { ok(cudaMallocManaged(&data_, count * sizeof(float))); }
  Managed(const Managed&) = delete;
  ~Managed() { ok(cudaFree(data_)); }
  operator float*() const { return data_; }

 private:
  float* data_ = nullptr;
};

constexpr int kMany = 1 << 20;

}  // namespace

// expect: async-race
SCENARIO(result_is_read_before_the_wait) {
  const Managed result(1);
  fill<<<1, 1>>>(result, 2, 1);  // <- here
  if (fixed) ok(cudaDeviceSynchronize());
  const volatile float value = result[0];
  require(!fixed || value == 2);
}

// expect: async-race
SCENARIO(input_is_refilled_before_the_wait) {
  const Managed in(kMany);
  const Array out(kMany);
  std::fill_n(+in, kMany, 1.0F);
  add_one<<<kMany / kThreads, kThreads>>>(out, in, kMany);  // <- here
  if (fixed) ok(cudaDeviceSynchronize());
  in[0] = 5;
  require_all(out, 2, kMany);
}

// expect: clean
SCENARIO(host_and_kernel_take_a_half_each) {
  const Managed values(kMany);
  for (int step = 0; step < 20; ++step) {
    fill<<<kMany / 2 / kThreads, kThreads>>>(values, 2, kMany / 2);
    std::fill_n(values + kMany / 2, kMany / 2, 2.0F);
    require_all(values, 2, kMany);
  }
}

// expect: clean
SCENARIO(system_calls_fill_managed_memory) {
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  const Managed random(kMany), received(kMany), awaited(kMany);
  require(getrandom(random, 256, 0) == 256);
  ok(cudaDeviceSynchronize());
  require(sendto(ends[0], random, 256, 0, nullptr, 0) == 256);
  require(recvfrom(ends[1], received, 256, 0, nullptr, nullptr) == 256);
  std::thread loader([&] { require(read(ends[1], awaited, 256) == 256); });
  usleep(100000);
  ok(cudaDeviceSynchronize());
  require(write(ends[0], received, 256) == 256);
  loader.join();
}

// expect: uninit-read
SCENARIO(host_sums_what_the_grid_left_out) {
  const Managed values(kMany);
  fill<<<(fixed ? kMany : kMany / 2) / kThreads, kThreads>>>(values, 1, kMany);
  ok(cudaDeviceSynchronize());
  float sum = 0;
  for (int i = 0; i < kMany; ++i) sum += values[i];  // <- here
  require(!fixed || sum == kMany);
}
