// Shared memory and barriers in the nodes of a graph.
#include "blocks.cuh"

__global__ void add_opposite(float* data) {
  __shared__ float tile[kWidth];
  tile[threadIdx.x] = data[thread_index()];
  __syncthreads();
  data[thread_index()] += tile[kWidth - 1 - threadIdx.x];
}

// Another branch of the graph uses shared memory correctly meanwhile.
template <class Launch>
void replay_among_others(Launch launch) {
  const Stream stream, side;
  const Array data = ones(), other = ones();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  follow(side, stream);
  add_opposite<<<1, kWidth, 0, side>>>(other);
  add_opposite<<<1, kWidth, 0, side>>>(other);
  add_one<<<kBlocks, kThreads, 0, side>>>(other, other, kCount);
  add_opposite<<<2, kWidth, 0, side>>>(other);
  launch(data, stream);
  follow(stream, side);
  ok(cudaStreamEndCapture(stream, &graph));
  ok(cudaGraphInstantiate(&exec, graph));
  for (int step = 0; step < 2; ++step) ok(cudaGraphLaunch(exec, stream));
  require_all(other, 82, kWidth);
  require_all(data, kWidth - 1, 1);
}

__global__ void mirror(float* data, bool waits) {
  extern __shared__ float row[];
  row[threadIdx.x] = threadIdx.x;
  if (waits) __syncthreads();
  const float value = 2 * row[blockDim.x - 1 - threadIdx.x];  // <- here
  if (blockIdx.x == 0) data[threadIdx.x] = value / 2;
}

// expect: shared-race
// findings: 1
SCENARIO(node_of_a_graph_lacks_a_barrier) {
  replay_among_others(
      [](float* data, cudaStream_t stream) { mirror<<<300, kWidth, kWidth * sizeof(float), stream>>>(data, fixed); });
}

// expect: clean
// options: --strict
SCENARIO(nodes_of_one_kernel_differ_in_shared_memory) {
  replay_among_others([](float* data, cudaStream_t stream) {
    mirror<<<2, kWidth / 2, kWidth / 2 * sizeof(float), stream>>>(data, true);
    mirror<<<1, kWidth, 2 * kWidth * sizeof(float), stream>>>(data, true);
    mirror<<<1, kWidth, kWidth * sizeof(float), stream>>>(data, true);
  });
}

__global__ void meet_apart(float* data, int split) {
  if (threadIdx.x < split) {
    __syncthreads();
    data[threadIdx.x] = kWidth - 1;
  }
  __syncthreads();  // <- here
  data[kWidth + threadIdx.x] = 2;
}

// expect: bad-barrier
SCENARIO(node_of_a_graph_has_a_barrier_in_a_branch) {
  replay_among_others([](float* data, cudaStream_t stream) {
    meet_apart<<<1, kWidth, 0, stream>>>(data, fixed ? kWidth : kWidth / 2);
  });
}
