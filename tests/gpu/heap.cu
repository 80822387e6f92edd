// The device's heap: malloc, new and free in kernels.
#include "arrays.cuh"

constexpr int kLists = 64;

using Lists = ArrayOf<float*>;

__global__ void make_lists(float** lists, int count) {
  float* list = lists[thread_index()] = new float[count];
  for (int i = 0; i < count; ++i) list[i] = 1;
}

__global__ void drop_lists(float** lists) { delete[] lists[thread_index()]; }

__global__ void sum_scratch(float* out, size_t bytes, int count) {
  volatile float* scratch = static_cast<float*>(malloc(bytes));
#pragma unroll 1
  for (int i = 0; i < count; ++i) scratch[i] = 1;  // <- here
  out[thread_index()] = scratch[0];
  free(const_cast<float*>(scratch));
}

void use_scratch(size_t bytes, int count) {
  const Array out(kLists);
  sum_scratch<<<1, kLists>>>(out, bytes, count);
  require_all(out, 1, kLists);
}

// expect: out-of-bounds
// says: (?=.*past the end of a block).*"allocated_at": \[\{.*"line": 16
// needs: Sanitizer API 13.5
SCENARIO(malloc_is_given_a_count) {
  constexpr int kItems = 3;
  use_scratch(fixed ? kItems * sizeof(float) : kItems, kItems);
}

__global__ void read_lists(float* out, float* const* lists, int index) {
  out[thread_index()] = lists[thread_index()][index];  // <- here
}

void read_element(int count, int index) {
  const Lists lists(kLists);
  const Array out(kLists);
  make_lists<<<1, kLists>>>(lists, count);
  read_lists<<<1, kLists>>>(out, lists, index);
  drop_lists<<<1, kLists>>>(lists);
  require_all(out, 1, kLists);
}

// expect: out-of-bounds
// findings: 1
// says: offset 256 of a block of 256 bytes
// needs: Sanitizer API 13.5
SCENARIO(later_kernel_reads_past_a_list) {
  constexpr int kItems = 64;
  read_element(kItems, fixed ? kItems - 1 : kItems);
}

__global__ void take_difference(float* out, float* const* lists, int index) {
  const float* list = lists[thread_index()];
  out[thread_index()] = list[index] - list[index - 1];  // <- here
}

// expect: out-of-bounds
// says: before the start of a block
// needs: Sanitizer API 13.5
SCENARIO(first_element_has_no_neighbour) {
  const Lists lists(kLists);
  const Array out(kLists);
  make_lists<<<1, kLists>>>(lists, 10);
  take_difference<<<1, kLists>>>(out, lists, fixed ? 1 : 0);
  drop_lists<<<1, kLists>>>(lists);
  require_all(out, 0, kLists);
}

struct Node {
  Node* next;
  float value;
};

__global__ void drain(float* out, int count, bool reads_first) {
  Node* head = nullptr;
  for (int i = 0; i < count; ++i) head = new Node{head, 1};
  float sum = 0;
  while (volatile Node* node = head) {
    head = node->next;
    if (!reads_first) delete node;
    sum += node->value;  // <- here
    if (reads_first) delete node;
  }
  out[thread_index()] = sum;
}

// expect: use-after-free
// findings: 1
// says: "freed_at"
// needs: Sanitizer API 13.5
SCENARIO(node_is_read_after_delete) {
  const Array out(kLists);
  drain<<<1, kLists>>>(out, 3, fixed);
  require_all(out, 3, kLists);
}

__global__ void clear_lists(float* const* lists, int index) {
  lists[thread_index()][index] = 0;  // <- here
}

// expect: use-after-free
// says: offset 80000 of a block of 100000 bytes
// needs: Sanitizer API 13.5
SCENARIO(list_is_written_after_its_kernel_dropped_it) {
  const Lists lists(2);
  make_lists<<<1, 2>>>(lists, 25000);
  // Most of these are not traced, and cannot have changed the heap.
  for (int step = 0; step < 100; ++step) clear_lists<<<1, 2>>>(lists, 0);
  if (!fixed) drop_lists<<<1, 2>>>(lists);
  clear_lists<<<1, 2>>>(lists, 20000);
  if (fixed) drop_lists<<<1, 2>>>(lists);
  ok(cudaDeviceSynchronize());
}

__global__ void share_scratch(float* out, int owners) {
  __shared__ float* scratch;
  if (threadIdx.x == 0) scratch = new float[kLists];
  __syncthreads();
  scratch[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = scratch[kLists - 1 - threadIdx.x];
  __syncthreads();
  if (threadIdx.x < owners) delete[] scratch;  // <- here
}

// expect: bad-free
// findings: 1
// says: twice
// needs: Sanitizer API 13.5
SCENARIO(every_thread_frees_the_blocks_scratch) {
  const Array out(kLists);
  share_scratch<<<1, kLists>>>(out, fixed ? 1 : kLists);
  require_all(out, 1, kLists);
}

__global__ void drop_again(float** lists) {
  delete[] lists[thread_index()];  // <- here
}

// expect: bad-free
// says: twice.*"freed_at"
// needs: Sanitizer API 13.5
SCENARIO(two_kernels_free_one_list) {
  const Lists lists(kLists);
  make_lists<<<1, kLists>>>(lists, 10);
  if (!fixed) drop_lists<<<1, kLists>>>(lists);
  drop_again<<<1, kLists>>>(lists);
  ok(cudaDeviceSynchronize());
}

__global__ void drop_cursor(float** lists, int steps) {
  free(lists[thread_index()] + steps);  // <- here
}

// expect: bad-free
// says: 16 bytes into a block
// needs: Sanitizer API 13.5
SCENARIO(cursor_is_freed) {
  const Lists lists(1);
  make_lists<<<1, 1>>>(lists, 80);
  drop_cursor<<<1, 1>>>(lists, fixed ? 0 : 4);
  ok(cudaDeviceSynchronize());
}

__global__ void release(float* data) {
  free(data);  // <- here
}

// expect: bad-free
// says: the host had allocated
// needs: Sanitizer API 13.5
SCENARIO(kernel_frees_the_hosts_buffer) {
  const Array data = ones();
  release<<<1, 1>>>(fixed ? nullptr : data.get());
  ok(cudaDeviceSynchronize());
}

__global__ void return_early(float** lists, int wanted) {
  float* list = lists[thread_index()] = new float[10];  // <- here
  if (threadIdx.x >= wanted) return;
  delete[] list;
}

// expect: leak
// says: 160 bytes in 4 blocks
// needs: Sanitizer API 13.5
SCENARIO(early_return_skips_delete) {
  const Lists lists(kLists);
  return_early<<<1, kLists>>>(lists, fixed ? kLists : kLists - 4);
  ok(cudaDeviceSynchronize());
}

__global__ void renew_lists(float** lists, bool drops_old) {
  if (drops_old) free(lists[thread_index()]);
  lists[thread_index()] = static_cast<float*>(__nv_aligned_device_malloc(100, 256));  // <- here
}

// expect: leak
// options: --strict
// says: in 1216 blocks
// status: 1
// needs: Sanitizer API 13.5
SCENARIO(every_step_makes_new_lists) {
  const Lists lists(std::vector<float*>(kLists, nullptr));
  for (int step = 0; step < 20; ++step) renew_lists<<<1, kLists>>>(lists, fixed);
  drop_lists<<<1, kLists>>>(lists);
  ok(cudaDeviceSynchronize());
}

// Blocks are made and freed by launches that are not traced, where others lay that were.
// expect: clean
SCENARIO(most_launches_are_missed) {
  const Lists lists(kLists);
  const Array out(kLists);
  for (int step = 0; step < 300; ++step) {
    const int count = step < 200 ? 10 : step;
    make_lists<<<1, kLists>>>(lists, count);
    take_difference<<<1, kLists>>>(out, lists, 1 + step % (count - 1));
    drop_lists<<<1, kLists>>>(lists);
  }
  require_all(out, 0, kLists);
}

// expect: clean
SCENARIO(graph_makes_the_lists) {
  read_element(4, 3);
  const Lists lists(kLists);
  const Array out(kLists);
  const Stream stream;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  make_lists<<<1, kLists, 0, stream>>>(lists, 12);
  ok(cudaStreamEndCapture(stream, &graph));
  ok(cudaGraphInstantiate(&exec, graph));
  for (int step = 0; step < 3; ++step) {
    ok(cudaGraphLaunch(exec, stream));
    read_lists<<<1, kLists, 0, stream>>>(out, lists, 9 + step);
    drop_lists<<<1, kLists, 0, stream>>>(lists);
  }
  require_all(out, 1, kLists);
}

__global__ void churn(float* out, int count, int touches) {
  for (int round = 0; round < 3; ++round) {
    volatile float* scratch = new float[count + round];
    for (int i = 0; i < touches; ++i) scratch[count - 1 - i % count] = 1;
    out[thread_index()] = scratch[count - 1];
    delete[] scratch;
  }
}

// Threads take each other's memory all the time. The second launch has more than the table covers, and the third is
// traced only in part.
// expect: clean
SCENARIO(threads_reuse_the_heap) {
  constexpr int kGrid = 200;
  ok(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 1 << 30));
  const Array out(kGrid * kLists);
  churn<<<kGrid, kLists>>>(out, 11, 11);
  churn<<<1, kLists>>>(out, 1 << 20, 2);
  churn<<<kGrid, kLists>>>(out, 30, 8000);
  require_all(out, 1, kGrid * kLists);
  use_scratch(200, 50);
}
