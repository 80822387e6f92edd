// What an executable graph will do, and a clone from which a twin of it can be made.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "backend/cuda/context.hpp"
#include "engine/engine.hpp"
#include "engine/policy/graph_holdings.hpp"

namespace gpucheck::cuda {

// A graph cannot run with patches that it was not instantiated with, so a traced launch runs a twin. The twin must do
// exactly what the original would: every update either reaches the clone or retires it. Hold `mutex` to use a model.
class GraphModel {
 public:
  struct KernelNode {
    const Kernel* kernel;
    Geometry geometry;
  };

  struct Work {
    std::vector<Kernel*> kernels;
    std::vector<KernelNode> kernel_nodes;  // of one node
    Arguments arguments;
    std::vector<Copy> copies;
    mutable GraphHoldings holdings;                 // under the engine's lock
    std::vector<GraphPart> parts;                   // of one node
    std::shared_ptr<const GraphBranches> branches;  // of the whole graph, unless it is a chain
    FlagUse flags{false, false};
    mutable bool was_launched = false;
    uint64_t threads = 0;
    uint64_t blocks = 0;
    bool deals_with_host = false;  // or with other streams, through host functions, events or flags
    bool is_complete = true;       // false if it has kernels that cannot be listed
    bool has_memory_nodes = false;
    bool has_conditional_nodes = false;
  };

  GraphModel(Context& context, Engine& engine, CUgraph graph, uint64_t flags);
  ~GraphModel();
  GraphModel(const GraphModel&) = delete;
  GraphModel& operator=(const GraphModel&) = delete;

  void update(CUgraph graph);
  // `apply` makes the same change to the clone's node. `kernel` is what a kernel's node runs from now on.
  void update_node(CUgraphNode original, CUfunction kernel, const std::function<CUresult(CUgraphNode)>& apply);
  void enable_node(CUgraphNode original, bool enabled);
  // After this, nothing is known about the graph.
  void retire();

  // What has changed since the last launch. XLA gives its kernels new arguments on every step.
  enum class Change { none, arguments, more };
  Change take_change() { return std::exchange(change_, Change::none); }

  const Work& work();
  // Of the nodes that run the program's own kernels. A kernel that was not captured is the `launch`'s.
  std::vector<InsideShape> insides(const Stack& launch) const;
  bool has_twin() const { return clone_ != nullptr; }
  CUresult launch_twin(CUstream stream);
  void give_up_twin();

  Context& context;
  // The same for graphs that run the same kernels, so that a graph which is rebuilt every step is not new every step.
  uint64_t identity = 0;
  std::optional<std::vector<Kernel*>> kernels;  // of the latest `work`, if that was complete
  Queue last_queue;
  Order::Frontier last_launch;
  std::mutex mutex;

 private:
  struct Node {
    CUgraphNode in_clone = nullptr;
    Work work;
    bool is_unread = false;  // it got new arguments while the engine slept
  };

  void adopt(CUgraph graph, const std::vector<CUgraphNode>& nodes);
  void read_again(Node& node);
  void read_node(CUgraphNode node, Work& work, int depth = 0);
  void hold(Work& work, std::span<const Arguments::Pointer> pointers, const Kernel& kernel, const Stack* captured_at);
  void add_copy(Work& work, const Copy& copy, const Stack* captured_at);
  void find_branches(Work& all);
  std::optional<size_t> index_of(CUgraphNode original);

  Engine& engine_;
  uint64_t flags_;
  CUgraph clone_ = nullptr;
  CUevent twin_ended_ = nullptr;
  uint64_t shape_ = 0;
  int branch_searches_ = 0;
  Change change_ = Change::more;
  bool is_known_ = true;
  bool indices_hold_ = true;
  std::unordered_map<CUgraphNode, size_t> indices_;  // by the nodes of the graph that was instantiated
  std::vector<Node> nodes_;
  std::optional<GraphBranches::Dependencies> dependencies_;
  std::vector<bool> disabled_;
  std::optional<Work> work_;
};

}  // namespace gpucheck::cuda
