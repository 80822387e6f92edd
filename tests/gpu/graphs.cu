// Graphs: captured, built by hand, nested and updated.
#include <thread>

#include "arrays.cuh"

namespace {

class Graph {
 public:
  Graph() { ok(cudaGraphCreate(&graph_, 0)); }

  template <class Work>
  Graph(cudaStream_t stream, Work work, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    ok(cudaStreamBeginCapture(stream, mode));
    work();
    ok(cudaStreamEndCapture(stream, &graph_));
  }

  Graph(const Graph&) = delete;

  ~Graph() {
    if (exec_ != nullptr) ok(cudaGraphExecDestroy(exec_));
    ok(cudaGraphDestroy(graph_));
  }

  operator cudaGraph_t() const { return graph_; }

  cudaGraphExec_t exec() {
    if (exec_ == nullptr) ok(cudaGraphInstantiate(&exec_, graph_));
    return exec_;
  }

  void launch(cudaStream_t stream, int times = 1) {
    for (int i = 0; i < times; ++i) ok(cudaGraphLaunch(exec(), stream));
  }

  void update_from(const Graph& other) {
    cudaGraphExecUpdateResultInfo result{};
    ok(cudaGraphExecUpdate(exec(), other, &result));
  }

 private:
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t exec_ = nullptr;
};

// A call of add_one, as a kernel node describes it.
struct AddOne {
  float* out;
  const float* in;
  int count = kCount;
  void* arguments[3] = {&out, &in, &count};
  cudaKernelNodeParams node{reinterpret_cast<void*>(add_one), kBlocks, kThreads, 0, arguments};
};

cudaGraphNode_t add_node(cudaGraph_t graph, const AddOne& call, cudaGraphNode_t after = nullptr) {
  cudaGraphNode_t node = nullptr;
  ok(cudaGraphAddKernelNode(&node, graph, &after, after != nullptr ? 1 : 0, &call.node));
  return node;
}

}  // namespace

// expect: uninit-read
// builds: per-thread shared
SCENARIO(captured_graph_reads_unwritten) {
  const Stream stream;
  const Array total = ones_if_fixed();
  Graph graph(stream, [&] { add_one<<<kBlocks, kThreads, 0, stream>>>(total, total, kCount); });
  graph.launch(stream, 50);  // <- here
  require_all(total, 51);
}

// expect: out-of-bounds
SCENARIO(graph_built_by_hand_overruns) {
  const Stream stream;
  const Array in = ones(2 * kCount), middle(2 * kCount), out;
  Graph graph;
  const cudaGraphNode_t first = add_node(graph, {middle, in, kCount + 1});
  add_node(graph, {out, middle, fixed ? kCount : kCount + 1}, first);
  graph.launch(stream);  // <- here
  require_all(out, 3);
}

// expect: stream-race
// findings: 1
SCENARIO(node_reads_what_another_branch_writes) {
  const Stream stream;
  const Array in = ones(), middle = ones(), out;
  Graph graph;
  const cudaGraphNode_t producer = add_node(graph, {middle, in});
  add_node(graph, {out, middle}, fixed ? producer : nullptr);
  graph.launch(stream, 3);  // <- here
  require_all(out, 3);
}

// expect: stream-race
SCENARIO(captured_branches_write_overlapping_halves) {
  constexpr int kHalf = kCount / 2;
  const Stream stream, side;
  const Array x = ones();
  Graph graph(stream, [&] {
    follow(side, stream);
    fill<<<kBlocks, kThreads, 0, side>>>(x, 2, fixed ? kHalf : kHalf + 1);
    fill<<<kBlocks, kThreads, 0, stream>>>(x + kHalf, 2, kHalf);
    follow(stream, side);
  });
  graph.launch(stream);  // <- here
  require_all(x, 2);
}

// expect: stream-race
SCENARIO(kernel_does_not_wait_for_a_graph) {
  const Stream stream, other;
  const Array x = ones(), y;
  Graph graph(stream, [&] { fill<<<kBlocks, kThreads, 0, stream>>>(x, 2, kCount); });
  graph.launch(stream);
  if (fixed) follow(other, stream);
  add_one<<<kBlocks, kThreads, 0, other>>>(y, x, kCount);  // <- here
  require_all(y, 3);
}

// expect: uninit-read
SCENARIO(whole_update_brings_unwritten_input) {
  const Stream stream;
  const Array first = ones(), second = ones_if_fixed(), first_out, second_out;
  Graph graph, replacement;
  add_node(graph, {first_out, first});
  add_node(replacement, {second_out, second});
  for (int step = 0; step < 10; ++step) {
    if (step == 5) graph.update_from(replacement);
    graph.launch(stream);  // <- here
  }
  require_all(first_out, 2);
  require_all(second_out, 2);
}

// expect: out-of-bounds
SCENARIO(node_update_brings_short_output) {
  const Stream stream;
  const Array in = ones(), out, replacement(fixed ? kCount : kCount - 8);
  Graph graph;
  const cudaGraphNode_t node = add_node(graph, {out, in});
  const AddOne changed{replacement, in};
  for (int step = 0; step < 10; ++step) {
    if (step == 5) ok(cudaGraphExecKernelNodeSetParams(graph.exec(), node, &changed.node));
    graph.launch(stream);  // <- here
  }
  require_all(replacement, 2);
}

// The driver loads a kernel at its first use, and the tracer may then give it its module's old patches.
// expect: clean
SCENARIO(captured_kernel_is_loaded_late) {
  const Stream stream;
  const Array total;
  for (int step = 0; step < 100; ++step) fill<<<kBlocks, kThreads, 0, stream>>>(total, 1, kCount);
  Graph graph(stream, [&] { add_one<<<kBlocks, kThreads, 0, stream>>>(total, total, kCount); });
  graph.launch(stream, 100);
  require_all(total, 101);
}

// expect: clean
SCENARIO(added_kernel_is_loaded_late) {
  const Stream stream;
  const Array total;
  for (int step = 0; step < 100; ++step) fill<<<kBlocks, kThreads, 0, stream>>>(total, 1, kCount);
  Graph graph;
  add_node(graph, {total, total});
  graph.launch(stream, 100);
  require_all(total, 101);
}

// So many launches that the engine sleeps through some, and has to read the node when it wakes.
// expect: uninit-read
SCENARIO(graph_is_updated_on_every_step) {
  constexpr int kSteps = 80000;
  const Stream stream;
  const Array even = ones(), odd = ones();
  Graph graph;
  const cudaGraphNode_t node = add_node(graph, {even, odd});
  const auto step = [&](const AddOne& call) {
    ok(cudaGraphExecKernelNodeSetParams(graph.exec(), node, &call.node));
    graph.launch(stream);  // <- here
  };
  for (int i = 0; i < kSteps; ++i) step(i % 2 == 0 ? AddOne{even, odd} : AddOne{odd, even});
  require_all(odd, 1 + kSteps);
  const Array late = ones_if_fixed();
  step({even, late});
  require_all(even, 2);
}

// expect: uninit-read
SCENARIO(disabled_node_leaves_input_unwritten) {
  const Stream stream;
  const Array in = ones(), middle, out;
  Graph graph;
  const cudaGraphNode_t producer = add_node(graph, {middle, in});
  add_node(graph, {out, middle}, producer);
  ok(cudaGraphNodeSetEnabled(graph.exec(), producer, fixed));
  graph.launch(stream);  // <- here
  require_all(out, 3);
}

// A traced launch runs a twin of the graph, which must follow every update and run exactly once.
// expect: clean
// options: --trace=all
SCENARIO(updates_reach_traced_launches) {
  const Stream stream;
  const Array a = ones(), b = ones(), c = ones();
  Graph graph, replacement;
  const cudaGraphNode_t first = add_node(graph, {a, a});
  const cudaGraphNode_t second = add_node(graph, {b, b}, first);
  graph.launch(stream, 2);
  ok(cudaGraphNodeSetEnabled(graph.exec(), second, 0));
  graph.launch(stream, 3);
  const AddOne on_c{c, c};
  ok(cudaGraphExecKernelNodeSetParams(graph.exec(), first, &on_c.node));
  graph.launch(stream, 7);
  add_node(replacement, {a, a}, add_node(replacement, {b, b}));
  graph.update_from(replacement);
  graph.launch(stream, 20);
  ok(cudaGraphNodeSetEnabled(graph.exec(), second, 1));
  // A change to the graph itself must not reach what was instantiated from it.
  ok(cudaGraphKernelNodeSetParams(first, &on_c.node));
  graph.launch(stream);
  require_all(a, 1 + 2 + 3 + 1);
  require_all(b, 1 + 2 + 20 + 1);
  require_all(c, 1 + 7);
}

// expect: uninit-read
SCENARIO(child_graph_reads_unwritten) {
  const Stream stream;
  const Array in = ones_if_fixed(), middle, out;
  Graph child, parent;
  add_node(child, {middle, in});
  cudaGraphNode_t nested = nullptr;
  ok(cudaGraphAddChildGraphNode(&nested, parent, nullptr, 0, child));
  add_node(parent, {out, middle}, nested);
  parent.launch(stream);  // <- here
  require_all(out, 3);
}

// expect: use-after-free
SCENARIO(copy_node_outlives_its_source) {
  const Stream stream;
  const Array out;
  float* source = nullptr;
  ok(cudaMalloc(&source, kBytes));
  fill<<<kBlocks, kThreads, 0, stream>>>(source, 1, kCount);
  Graph graph(stream, [&] { ok(cudaMemcpyAsync(out, source, kBytes, cudaMemcpyDeviceToDevice, stream)); });
  graph.launch(stream);
  ok(cudaStreamSynchronize(stream));
  if (!fixed) cudaFree(source);
  graph.launch(stream);  // <- here
  require_all(out, 1);
  if (fixed) ok(cudaFree(source));
}

// expect: uninit-download
SCENARIO(copy_nodes_around_a_short_kernel) {
  const Stream stream;
  const Array in, total, out;
  float* pinned = nullptr;
  ok(cudaMallocHost(&pinned, kBytes));
  std::fill_n(pinned, kCount, 1.0f);
  Graph graph(stream, [&] {
    ok(cudaMemcpyAsync(in, pinned, kBytes, cudaMemcpyHostToDevice, stream));
    ok(cudaMemsetAsync(total, 0, kBytes, stream));
    add_one<<<kBlocks, kThreads, 0, stream>>>(total, total, kCount);
    add_one<<<kBlocks, kThreads, 0, stream>>>(out, in, fixed ? kCount : kCount / 2);
    ok(cudaMemcpyAsync(pinned, out, kBytes, cudaMemcpyDeviceToHost, stream));
  });
  graph.launch(stream, fixed ? 5 : 1);  // <- here
  require_all(total, 1);
  require_all(pinned, 6);
  ok(cudaFreeHost(pinned));
}

// expect: clean
SCENARIO(memory_nodes) {
  const Stream stream;
  const Array out, copied;
  float* kept = nullptr;
  Graph graph(stream, [&] {
    float* scratch = nullptr;
    ok(cudaMallocAsync(&scratch, kBytes, stream));
    ok(cudaMallocAsync(&kept, kBytes, stream));
    fill<<<kBlocks, kThreads, 0, stream>>>(scratch, 1, kCount);
    add_one<<<kBlocks, kThreads, 0, stream>>>(kept, scratch, kCount);
    ok(cudaMemcpyAsync(copied, scratch, kBytes, cudaMemcpyDeviceToDevice, stream));
    ok(cudaFreeAsync(scratch, stream));
  });
  for (int step = 0; step < 3; ++step) {
    graph.launch(stream);
    add_one<<<kBlocks, kThreads, 0, stream>>>(out, kept, kCount);
    ok(cudaFreeAsync(kept, stream));
  }
  require_all(out, 3);
  require_all(copied, 1);
}

// expect: clean
SCENARIO(another_thread_works_during_capture) {
  const Stream captured, other;
  const Array total = ones();
  float* made_meanwhile = nullptr;
  const auto capture = [&] {
    add_one<<<kBlocks, kThreads, 0, captured>>>(total, total, kCount);
    std::thread([&] {
      ok(cudaMalloc(&made_meanwhile, kBytes));
      fill<<<kBlocks, kThreads, 0, other>>>(made_meanwhile, 4, kCount);
      ok(cudaStreamSynchronize(other));
    }).join();
    add_one<<<kBlocks, kThreads, 0, captured>>>(total, total, kCount);
  };
  Graph graph(captured, capture, cudaStreamCaptureModeThreadLocal);
  graph.launch(captured, 3);
  require_all(total, 7);
  require_all(made_meanwhile, 4);
  ok(cudaFree(made_meanwhile));
}

// expect: clean
SCENARIO(new_streams_join_a_capture) {
  const Stream stream, first, second;
  const Array left, right;
  cudaEvent_t event = nullptr;
  ok(cudaEventCreate(&event));
  const auto follow = [&](cudaStream_t waiter, cudaStream_t leader) {
    ok(cudaEventRecord(event, leader));
    ok(cudaStreamWaitEvent(waiter, event));
  };
  Graph graph(stream, [&] {
    follow(first, stream);
    follow(second, stream);
    fill<<<kBlocks, kThreads, 0, first>>>(left, 1, kCount);
    fill<<<kBlocks, kThreads, 0, second>>>(right, 2, kCount);
    follow(stream, first);
    follow(stream, second);
  });
  graph.launch(stream);
  require_all(left, 1);
  require_all(right, 2);
  ok(cudaEventDestroy(event));
}
