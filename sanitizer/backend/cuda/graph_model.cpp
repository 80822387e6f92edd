#include "backend/cuda/graph_model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "backend/cuda/capture_sites.hpp"
#include "backend/cuda/copy_descriptors.hpp"

namespace gpucheck::cuda {
namespace {

constexpr int kMaxNesting = 32;  // deeper graphs count as unknown, which bounds the recursion
// Each takes time with the square of the nodes, and a graph may be updated on every step.
constexpr int kMaxBranchSearches = 16;

std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  size_t count = 0;
  driver().cuGraphGetNodes(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count != 0) driver().cuGraphGetNodes(graph, nodes.data(), &count);
  return nodes;
}

std::unordered_map<CUgraphNode, size_t> indices_of(const std::vector<CUgraphNode>& nodes) {
  std::unordered_map<CUgraphNode, size_t> indices;
  for (size_t i = 0; i < nodes.size(); ++i) indices[nodes[i]] = i;
  return indices;
}

// Nothing if the driver cannot tell.
std::optional<GraphBranches::Dependencies> dependencies_of(const std::vector<CUgraphNode>& nodes) {
  auto indices = indices_of(nodes);
  GraphBranches::Dependencies all;
  for (CUgraphNode node : nodes) {
    size_t count = 0;
    if (driver().cuGraphNodeGetDependencies(node, nullptr, nullptr, &count) != CUDA_SUCCESS) return std::nullopt;
    std::vector<CUgraphNode> earlier(count);
    std::vector<CUgraphEdgeData> edges(count);
    if (count != 0 && driver().cuGraphNodeGetDependencies(node, earlier.data(), edges.data(), &count) != CUDA_SUCCESS)
      return std::nullopt;
    std::ranges::transform(earlier, std::back_inserter(all.emplace_back()),
                           [&](CUgraphNode each) { return static_cast<uint32_t>(indices[each]); });
  }
  return all;
}

// If two graphs agree in this, an update pairs their nodes in the order in which they are listed.
uint64_t shape_of(const std::vector<CUgraphNode>& nodes,
                  const std::optional<GraphBranches::Dependencies>& dependencies) {
  uint64_t shape = nodes.size();
  for (size_t i = 0; i < nodes.size(); ++i) {
    CUgraphNodeType type{};
    driver().cuGraphNodeGetType(nodes[i], &type);
    shape = mix(shape, type);
    if (!dependencies) continue;
    shape = mix(shape, (*dependencies)[i].size());
    for (const uint32_t earlier : (*dependencies)[i]) shape = mix(shape, earlier);
  }
  return shape;
}

Geometry geometry_of(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& call) {
  CUkernelNodeAttrValue cluster{}, launch{};
  driver().cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &cluster);
  driver().cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &launch);
  const bool has_clusters = cluster.clusterDim.x > 1 || cluster.clusterDim.y > 1 || cluster.clusterDim.z > 1;
  return {{call.gridDimX, call.gridDimY, call.gridDimZ},
          {call.blockDimX, call.blockDimY, call.blockDimZ},
          call.sharedMemBytes,
          !has_clusters && launch.cooperative == 0,
          has_clusters};
}

// The direction was checked when the node was made.
Copy in_graph(Copy copy) {
  for (CopySide* side : {&copy.to, &copy.from}) {
    if (side->claim != Claim::opaque) side->claim = Claim::either;
  }
  copy.deferred = true;
  return copy;
}

}  // namespace

GraphModel::GraphModel(Context& context, Engine& engine, CUgraph graph, uint64_t flags)
    : context(context), engine_(engine), flags_(flags) {
  const std::vector<CUgraphNode> nodes = nodes_of(graph);
  indices_ = indices_of(nodes);
  dependencies_ = dependencies_of(nodes);
  shape_ = shape_of(nodes, dependencies_);
  disabled_.resize(nodes.size());
  adopt(graph, nodes);
}

GraphModel::~GraphModel() {
  retire();
  if (twin_ended_ != nullptr && !context.destroyed) driver().cuEventDestroy(twin_ended_);
}

void GraphModel::adopt(CUgraph graph, const std::vector<CUgraphNode>& nodes) {
  retire();
  is_known_ = true;
  // Graphs with memory, conditional or device-updatable nodes cannot be cloned.
  if (driver().cuGraphClone(&clone_, graph) != CUDA_SUCCESS) clone_ = nullptr;
  nodes_.assign(nodes.size(), {});
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (clone_ != nullptr) driver().cuGraphNodeFindInClone(&nodes_[i].in_clone, nodes[i], clone_);
    read_node(nodes[i], nodes_[i].work);
  }
}

void GraphModel::update(CUgraph graph) {
  const std::vector<CUgraphNode> nodes = nodes_of(graph);
  dependencies_ = dependencies_of(nodes);
  indices_hold_ = shape_of(nodes, dependencies_) == shape_;
  if (nodes.size() != disabled_.size() || (!indices_hold_ && std::ranges::count(disabled_, true) != 0)) return retire();
  adopt(graph, nodes);
}

std::optional<size_t> GraphModel::index_of(CUgraphNode original) {
  const auto found = indices_.find(original);
  return found != indices_.end() ? std::optional(found->second) : std::nullopt;
}

void GraphModel::update_node(CUgraphNode original, CUfunction kernel,
                             const std::function<CUresult(CUgraphNode)>& apply) {
  const std::optional<size_t> index = index_of(original);
  if (!index || !indices_hold_ || clone_ == nullptr || apply(nodes_[*index].in_clone) != CUDA_SUCCESS) return retire();
  Node& node = nodes_[*index];
  const bool keeps_kernel =
      kernel != nullptr && node.work.kernels.size() == 1 && node.work.kernels[0] == &context.kernels.find(kernel);
  change_ = std::max(change_, keeps_kernel ? Change::arguments : Change::more);
  node.is_unread = keeps_kernel && engine_.lock_free.sleep.is_asleep();
  if (!node.is_unread) read_again(node);
  work_.reset();
}

void GraphModel::read_again(Node& node) {
  node.work = {};
  node.is_unread = false;
  read_node(node.in_clone, node.work);
}

void GraphModel::enable_node(CUgraphNode original, bool enabled) {
  const std::optional<size_t> index = index_of(original);
  // A whole update keeps this setting, so without the index no later one can be followed either.
  if (!index) disabled_.clear();
  if (index && *index < disabled_.size()) disabled_[*index] = !enabled;
  if (!index || !indices_hold_) retire();
  change_ = Change::more;
  work_.reset();
}

void GraphModel::give_up_twin() {
  if (clone_ != nullptr) driver().cuGraphDestroy(std::exchange(clone_, nullptr));
}

void GraphModel::retire() {
  give_up_twin();
  is_known_ = false;
  change_ = Change::more;
  work_.reset();
}

void GraphModel::read_node(CUgraphNode node, Work& work, int depth) {
  const auto give_up = [&] { work.is_complete = false; };
  CUgraphNodeType type{};
  driver().cuGraphNodeGetType(node, &type);
  const Stack* site = CaptureSites::take(node);
  if (CUDA_KERNEL_NODE_PARAMS call{}; type == CU_GRAPH_NODE_TYPE_KERNEL) {
    if (driver().cuGraphKernelNodeGetParams(node, &call) != CUDA_SUCCESS) return give_up();
    Kernel& kernel = context.kernels.find(call.func != nullptr ? call.func : reinterpret_cast<CUfunction>(call.kern));
    const size_t known = work.arguments.pointers.size();
    kernel.read_arguments(call.kernelParams, call.extra, work.arguments);
    const auto pointers = std::span(work.arguments.pointers.data(), work.arguments.pointers.size()).subspan(known);
    hold(work, pointers, kernel, site != nullptr ? site : kernel.captured_at.load());
    GraphPart& part = work.parts.emplace_back(GraphPart{.captured_at = site, .symbol = kernel.name});
    for (const Arguments::Pointer& pointer : pointers) part.pointers.push_back(pointer.address);
    work.kernels.push_back(&kernel);
    const Geometry geometry = geometry_of(node, call);
    work.kernel_nodes.push_back({&kernel, geometry});
    work.blocks += geometry.blocks();
    work.threads += geometry.blocks() * geometry.threads();
  } else if (CUDA_MEMCPY3D copy{}; type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    if (driver().cuGraphMemcpyNodeGetParams(node, &copy) != CUDA_SUCCESS) return give_up();
    add_copy(work, engine_.tell(GraphTakesCopy{in_graph(copy_of(copy))}).copy, site);
  } else if (CUDA_MEMSET_NODE_PARAMS set{}; type == CU_GRAPH_NODE_TYPE_MEMSET) {
    if (driver().cuGraphMemsetNodeGetParams(node, &set) != CUDA_SUCCESS) return give_up();
    add_copy(work, in_graph(memset_of(set.dst, set.width * set.elementSize, set.height, set.pitch)), site);
  } else if (CUgraph child = nullptr; type == CU_GRAPH_NODE_TYPE_GRAPH && depth < kMaxNesting &&
                                      driver().cuGraphChildGraphNodeGetGraph(node, &child) == CUDA_SUCCESS) {
    for (CUgraphNode inner : nodes_of(child)) read_node(inner, work, depth + 1);
  } else if (type == CU_GRAPH_NODE_TYPE_GRAPH || type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    work.has_conditional_nodes |= type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
    give_up();
  } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    work.has_memory_nodes = true;
  } else if (type != CU_GRAPH_NODE_TYPE_EMPTY) {
    work.deals_with_host = true;
  }
}

void GraphModel::add_copy(Work& work, const Copy& copy, const Stack* captured_at) {
  work.copies.push_back(copy);
  // An array has no address.
  const auto bytes_of = [](const CopySide& side) { return side.claim != Claim::opaque ? side.extent : Extent{0, 1}; };
  work.parts.push_back({.captured_at = captured_at,
                        .read = copy.is_memset ? Extent{} : bytes_of(copy.from),
                        .written = bytes_of(copy.to)});
  if (!engine_.options.wants("use-after-free"_check)) return;
  engine_.look([&](const Model& model) {
    for (const CopySide& side : {copy.to, copy.from}) {
      if (side.claim != Claim::opaque) work.holdings.take(model, 0, side.extent, Holding::Use::copy, captured_at);
    }
  });
}

void GraphModel::hold(Work& work, std::span<const Arguments::Pointer> pointers, const Kernel& kernel,
                      const Stack* captured_at) {
  if (!engine_.options.wants("use-after-free"_check)) return;
  engine_.look([&](const Model& model) {
    for (const Arguments::Pointer& pointer : pointers) {
      work.holdings.take(model, engine_.reporter.launches(), {pointer.address},
                         pointer.is_whole_argument ? Holding::Use::argument : Holding::Use::word, captured_at,
                         kernel.name);
    }
  });
}

const GraphModel::Work& GraphModel::work() {
  if (work_) return *work_;
  const ContextScope scope(context.handle());
  Work& all = work_.emplace(Work{});
  all.is_complete = is_known_;
  identity = 0;
  for (size_t i = 0; is_known_ && i < nodes_.size(); ++i) {
    if (nodes_[i].is_unread) read_again(nodes_[i]);
    const Work& part = nodes_[i].work;
    all.is_complete &= part.is_complete;
    all.deals_with_host |= part.deals_with_host;
    all.has_memory_nodes |= part.has_memory_nodes;
    all.has_conditional_nodes |= part.has_conditional_nodes;
    // Even a kernel that is switched off must not meet the patches.
    all.kernels.insert(all.kernels.end(), part.kernels.begin(), part.kernels.end());
    if (disabled_[i]) continue;
    for (const Kernel* kernel : part.kernels) identity = mix(identity, address_of(kernel));
    all.copies.insert(all.copies.end(), part.copies.begin(), part.copies.end());
    all.threads += part.threads;
    all.blocks += part.blocks;
    all.arguments.merge(part.arguments);
    all.holdings.merge(part.holdings);
  }
  all.arguments.drop_repeated_pointers();
  std::ranges::sort(all.kernels);
  all.kernels.erase(std::unique(all.kernels.begin(), all.kernels.end()), all.kernels.end());
  kernels = all.is_complete ? std::optional(all.kernels) : std::nullopt;
  if (!all.is_complete || all.deals_with_host) all.flags = {};
  for (Kernel* kernel : all.kernels) {
    const FlagUse use = context.tracer.flag_use_of(*kernel);
    all.flags = {all.flags.may_wait || use.may_wait, all.flags.may_signal || use.may_signal};
  }
  if (is_known_ && engine_.options.wants("stream-race"_check)) find_branches(all);
  return all;
}

std::vector<InsideShape> GraphModel::insides(const Stack& launch) const {
  std::vector<InsideShape> shapes;
  // Patches go on a whole module. They may end a cluster early, or leave a cooperative grid too few registers.
  std::set<CUmodule> spared;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    for (const auto& [kernel, geometry] : nodes_[i].work.kernel_nodes) {
      if (!geometry.is_plain || kernel->needs_clusters) spared.insert(kernel->module);
      const Stack* site = kernel->captured_at;
      const bool is_stock = (site != nullptr ? *site : launch).is_stock() || is_header_library_kernel(kernel->name);
      if (!disabled_[i] && !is_stock) shapes.push_back(context.tracer.inside_of(*kernel, geometry));
    }
  }
  for (InsideShape& shape : shapes) {
    shape.is_node = true;
    // A node is known by the place of its code.
    shape.code.is_modelled &= !spared.contains(kernel_of(shape).module) && !shape.code.has_callees;
  }
  return shapes;
}

void GraphModel::find_branches(Work& all) {
  if (dependencies_ ? GraphBranches::is_chain(*dependencies_) : nodes_.size() < 2) return;
  if (!dependencies_ || (++branch_searches_ > kMaxBranchSearches && !engine_.lock_free.traces_all)) {
    return engine_.reporter.note(fmt::format("Races inside some graphs were not looked for, since {}.",
                                             dependencies_ ? "they kept changing" : "this driver hides their edges"),
                                 engine_.options.names("stream-race"_check));
  }
  std::vector<GraphPart> parts;
  for (uint32_t node = 0; node < nodes_.size(); ++node) {
    if (disabled_[node]) continue;
    for (const GraphPart& part : nodes_[node].work.parts) parts.emplace_back(part).node = node;
  }
  all.branches = std::make_shared<GraphBranches>(*dependencies_, std::move(parts), all.flags.may_wait);
}

CUresult GraphModel::launch_twin(CUstream stream) {
  CUgraphExec twin = nullptr;
  CUresult status =
      driver().cuGraphInstantiateWithFlags(&twin, clone_, flags_ & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  if (status != CUDA_SUCCESS) return status;
  for (size_t i = 0; i < nodes_.size() && status == CUDA_SUCCESS; ++i) {
    if (disabled_[i]) status = driver().cuGraphNodeSetEnabled(twin, nodes_[i].in_clone, 0);
  }
  // Launches of one graph run one after another, even on different streams.
  if (status == CUDA_SUCCESS && twin_ended_ == nullptr) {
    const ContextScope scope(context.handle());
    status = driver().cuEventCreate(&twin_ended_, CU_EVENT_DISABLE_TIMING);
  }
  if (status == CUDA_SUCCESS) status = driver().cuStreamWaitEvent(stream, twin_ended_, 0);
  if (status == CUDA_SUCCESS) status = driver().cuGraphLaunch(twin, stream);
  if (status == CUDA_SUCCESS) driver().cuEventRecord(twin_ended_, stream);
  driver().cuGraphExecDestroy(twin);  // takes effect once the launch has ended
  return status;
}

}  // namespace gpucheck::cuda
