// Work on several streams: what is, and is not, a race between them.
// link: -lcublas
#include <cublas_v2.h>

#include "arrays.cuh"

namespace {

template <class T>
__global__ void fill_columns(T* matrix, int columns, int from, int to) {
  for (int column = from + threadIdx.x; column < to; column += blockDim.x) matrix[blockIdx.x * columns + column] = 2;
}

__global__ void count_up(int* total) { atomicAdd(total, 1); }

__global__ void raise_flag(volatile int* flag) { *flag = 1; }

__global__ void await_flag(const volatile int* flag) {
  while (*flag == 0) __nanosleep(1000);
}

}  // namespace

// expect: stream-race
// findings: 1
SCENARIO(kernel_reads_what_another_stream_writes) {
  const Stream first, second;
  const Array x = ones(), y = ones();
  fill<<<kBlocks, kThreads, 0, first>>>(x, 2, kCount);
  if (fixed) follow(second, first);
  add_one<<<kBlocks, kThreads, 0, second>>>(y, x, kCount);  // <- here
  require_all(y, 3);
}

// expect: stream-race
// builds: per-thread
SCENARIO(memset_on_the_default_stream_meets_atomics) {
  const Stream stream;
  const ArrayOf<int> total = ones<int>(1);
  ok(cudaMemset(total, 0, sizeof(int)));
  if (fixed) follow(stream, nullptr);
  count_up<<<kBlocks, kThreads, 0, stream>>>(total);  // <- here
  ok(cudaDeviceSynchronize());
}

// expect: stream-race
SCENARIO(column_tiles_overlap) {
  constexpr int kRows = 100, kColumns = 1000;
  const Stream left, right;
  const ArrayOf<short> matrix = ones<short>(kRows * kColumns);
  fill_columns<short><<<kRows, kThreads, 0, left>>>(matrix, kColumns, 0, fixed ? 500 : 532);
  fill_columns<short><<<kRows, kThreads, 0, right>>>(matrix, kColumns, 500, kColumns);  // <- here
  ok(cudaDeviceSynchronize());
}

// expect: stream-race
SCENARIO(chunks_of_a_split_launch_overlap_by_one_element) {
  constexpr int kHalf = 1 << 22;
  const Stream first, second;
  const Array x = ones(2 * kHalf);
  fill<<<kHalf / kThreads + 1, kThreads, 0, first>>>(x, 2, fixed ? kHalf : kHalf + 1);
  fill<<<kHalf / kThreads, kThreads, 0, second>>>(x + kHalf, 2, kHalf);  // <- here
  require_all(x, 2, 2 * kHalf);
}

// expect: stream-race
SCENARIO(product_runs_on_the_default_stream) {
  constexpr int kSide = 16;
  const float one = 1, zero = 0;
  const Stream stream;
  const Array a = ones(kSide * kSide), c = ones(kSide * kSide);
  cublasHandle_t handle = nullptr;
  require(cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS);
  if (fixed) cublasSetStream(handle, stream);
  fill<<<1, kThreads, 0, stream>>>(a, 2, kSide * kSide);
  const cublasOperation_t as_is = CUBLAS_OP_N;
  cublasSgemm(handle, as_is, as_is, kSide, kSide, kSide, &one, a, kSide, a, kSide, &zero, c, kSide);  // <- here
  require_all(c, 4 * kSide, kSide * kSide);
  cublasDestroy(handle);
}

// expect: stream-race
// says: same arguments
SCENARIO(result_of_a_long_loop_is_fetched_on_another_stream) {
  const Stream compute, copies;
  const Array x = ones();
  for (int step = 0; step < 100; ++step) {
    if (step == 50) ok(cudaStreamSynchronize(compute));  // so that the traced launches are not the ones that race
    fill<<<kBlocks, kThreads, 0, compute>>>(x, 2, kCount);
  }
  if (fixed) follow(copies, compute);
  std::vector<float> host(kCount);
  ok(cudaMemcpyAsync(host.data(), x, kBytes, cudaMemcpyDeviceToHost, copies));  // <- here
  ok(cudaDeviceSynchronize());
}

// expect: clean
SCENARIO(two_streams_add_atomically) {
  const Stream first, second;
  const ArrayOf<int> total = ones<int>(1);
  for (cudaStream_t stream : {cudaStream_t{first}, cudaStream_t{second}}) count_up<<<1, kThreads, 0, stream>>>(total);
  require(download<int>(total, 1).front() == 1 + 2 * kThreads);
}

// expect: clean
SCENARIO(a_flag_puts_two_streams_in_order) {
  const Stream producer, consumer;
  const Array x = ones(), y = ones();
  const ArrayOf<int> flag(std::vector<int>{0});
  fill<<<kBlocks, kThreads, 0, producer>>>(x, 2, kCount);
  raise_flag<<<1, 1, 0, producer>>>(flag);
  await_flag<<<1, 1, 0, consumer>>>(flag);
  add_one<<<kBlocks, kThreads, 0, consumer>>>(y, x, kCount);
  require_all(y, 3);
}
