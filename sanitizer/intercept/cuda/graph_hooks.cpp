// Stream capture, and the life of an executable graph.
#include "backend/cuda/graph_model.hpp"
#include "backend/cuda/waiting.hpp"
#include "engine/routine_call.hpp"
#include "intercept/cuda/work_logging.hpp"
#include "intercept/pools/captures.hpp"

namespace gpucheck::cuda {
namespace {

// A graph that is replaced on every step is cloned only as often as the budget allows.
constexpr uint32_t kFreeUpdates = 256;
constexpr Seconds kCostOfClone{200e-6};

struct Graphs {
  Guarded<std::unordered_map<CUgraphExec, std::shared_ptr<GraphModel>>> models;
  std::atomic<uint32_t> updates{0};
  Budget::Turn update_turn;
};

Graphs& graphs() {
  static auto* const all = new Graphs;
  return *all;
}

std::shared_ptr<GraphModel> model_of(CUgraphExec exec) {
  return graphs().models.with([&](const auto& models) { return models.contains(exec) ? models.at(exec) : nullptr; });
}

// A graph's kernels may belong to any context.
CUresult forward_unpatched(Call& call, const std::vector<Kernel*>* kernels = nullptr) {
  std::vector<std::shared_lock<Tracer::Gate>> admitted;
  for (Context* context : Contexts::get().all()) admitted.push_back(context->tracer.admit_graph(kernels));
  return call.forward();
}

// For the calls that prepare a graph. They only try, since its launch takes off the patches that matter.
CUresult prepare_unpatched(Call& call) {
  std::vector<std::unique_lock<Tracer::Gate>> excluded;
  for (Context* context : Contexts::get().all()) excluded.push_back(context->tracer.exclude_tracing());
  return call.forward();
}

void capture_ended() {
  --captures;
  Captures::ended();
}

template <class... Rest>
CUresult begin_capture(Call& call, CUstream stream, Rest... /*unused*/) {
  use_engine();
  Context* context = Contexts::get().of_stream(call.stream(stream));
  if (const Queue queue = queue_for(call.stream(stream)); queue.backend != nullptr)
    call.engine.tell(CaptureBegins{queue, call.stack()});
  const auto excluded = context != nullptr ? context->tracer.exclude_tracing() : std::unique_lock<Tracer::Gate>();
  {
    const std::lock_guard lock(capture_gate);
    ++captures;
  }
  Captures::began(stream);
  const CUresult status = call.forward();
  if (status != CUDA_SUCCESS) capture_ended();
  return status;
}

template <class... Rest>
CUresult end_capture(Call& call, CUstream stream, Rest... /*unused*/) {
  const bool was_capturing = is_capturing(call.stream(stream));
  const CUresult status = call.forward();
  if (was_capturing && !is_capturing(call.stream(stream))) capture_ended();
  return status;
}

CUresult instantiate(Call& call, CUgraphExec* exec, CUgraph graph, uint64_t flags) {
  Context* context = Contexts::get().current();
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) {
    tracing_stopped = true;
    call.engine.reporter.note("Tracing stopped when the program made a graph for the device to launch.");
  }
  const CUresult status = prepare_unpatched(call);
  if (status != CUDA_SUCCESS || context == nullptr) return status;
  auto model = std::make_shared<GraphModel>(*context, call.engine, graph, flags);
  graphs().models.with([&](auto& models) { models[*exec] = std::move(model); });
  return status;
}

CUresult instantiate_with_log(Call& call, CUgraphExec* exec, CUgraph graph, CUgraphNode* /*failed*/, char* /*log*/,
                              size_t /*log_bytes*/) {
  return instantiate(call, exec, graph, 0);
}

CUresult instantiate_with_parameters(Call& call, CUgraphExec* exec, CUgraph graph,
                                     CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  return instantiate(call, exec, graph, parameters != nullptr ? parameters->flags : 0);
}

CUresult destroy_graph(Call& call, CUgraphExec exec) {
  const auto model = graphs().models.with([&](auto& models) { return models.extract(exec); });
  return call.forward();
}

// Forwards an update, and on success has `follow` bring the model along.
template <class Follow>
CUresult update_with(Call& call, CUgraphExec exec, Follow follow) {
  const CUresult status = prepare_unpatched(call);
  if (const auto model = status == CUDA_SUCCESS ? model_of(exec) : nullptr) {
    const std::lock_guard lock(model->mutex);
    const ContextScope scope(model->context.handle());
    follow(*model);
  }
  return status;
}

template <class... Rest>
CUresult update(Call& call, CUgraphExec exec, CUgraph graph, Rest... /*unused*/) {
  Engine& engine = call.engine;
  return update_with(call, exec, [&](GraphModel& model) {
    const bool follows = graphs().updates++ < kFreeUpdates || engine.options.trace == TraceMode::all ||
                         engine.affords(graphs().update_turn, kCostOfClone);
    follows ? model.update(graph) : model.retire();
  });
}

CUfunction kernel_of(const CUDA_KERNEL_NODE_PARAMS* call) {
  return call->func != nullptr ? call->func : reinterpret_cast<CUfunction>(call->kern);
}
CUfunction kernel_of(const void* /*parameters*/) { return nullptr; }

template <auto kSetOnClone, class Parameters, class... Context>
CUresult set_node(Call& call, CUgraphExec exec, CUgraphNode node, Parameters parameters, Context... /*unused*/) {
  return update_with(call, exec, [&](GraphModel& model) {
    model.update_node(node, kernel_of(parameters),
                      [&](CUgraphNode in_clone) { return (driver().*kSetOnClone)(in_clone, parameters); });
  });
}

CUresult set_unfollowed_node(Call& call, CUgraphExec exec, CUgraphNode /*node*/, const void* /*parameters*/) {
  return update_with(call, exec, [](GraphModel& model) { model.retire(); });
}

CUresult enable_node(Call& call, CUgraphExec exec, CUgraphNode node, unsigned enabled) {
  return update_with(call, exec, [&](GraphModel& model) { model.enable_node(node, enabled != 0); });
}

CUresult upload(Call& call, CUgraphExec /*exec*/, CUstream /*stream*/) { return prepare_unpatched(call); }

// A traced kernel of the same module may be waiting for this graph. A twin can run with the patches on.
CUresult launch_untraced(Call& call, GraphModel& model, Queue queue, const std::vector<Kernel*>& kernels) {
  const auto launch_twin = [&] { return model.launch_twin(static_cast<CUstream>(queue.stream)) == CUDA_SUCCESS; };
  const bool can_use_twin = model.has_twin() && queue.backend == &model.context;
  return can_use_twin && model.context.tracer.launch_if_patched(kernels, launch_twin)
             ? CUDA_SUCCESS
             : forward_unpatched(call, &kernels);
}

class GraphLauncher : public Launcher {
 public:
  GraphLauncher(Call& call, GraphModel& model, Queue queue) : call_(call), model_(model), queue_(queue) {}

  bool can_trace() override {
    const GraphModel::Work& work = model_.work();
    Tracer& tracer = model_.context.tracer;
    const auto is_traceable = [&](const Kernel* kernel) { return tracer.can_trace(*kernel); };
    if (!std::ranges::all_of(work.kernels, is_traceable)) return false;
    if (model_.has_twin() && work.is_complete && queue_.backend == &model_.context) return true;
    const std::string why = work.has_memory_nodes ? "those with memory nodes"
                            : work.has_conditional_nodes
                                ? "those with conditional nodes"
                                : "those that the device can update, or whose update was not followed";
    call_.engine.reporter.note("Some graphs were not traced: a trace runs a clone, and there can be none of " + why +
                               ".");
    return false;
  }

  bool run() override {
    const GraphModel::Work& work = model_.work();
    status = work.is_complete ? launch_untraced(call_, model_, queue_, work.kernels) : forward_unpatched(call_);
    return status == CUDA_SUCCESS;
  }

  // Launches of one graph run one after another even on different streams, so the twin waits for all earlier work.
  std::shared_ptr<TraceTicket> run_traced(const TraceRequest& given) override {
    std::vector<TraceRegion> regions(given.regions.begin(), given.regions.end());
    const Stack* stack = call_.stack();
    call_.engine.look([&](const Model& model) { model_.work().holdings.mark(model, regions, stack); });
    TraceRequest request = given;
    request.regions = regions;
    auto* const stream = static_cast<CUstream>(queue_.stream);
    const ContextScope scope(model_.context.handle(), stream);
    bool twin_failed = false;
    auto ticket = model_.context.tracer.trace(stream, model_.work().kernels, request, true, [&] {
      twin_failed = model_.launch_twin(stream) != CUDA_SUCCESS;
      return !twin_failed;
    });
    if (twin_failed) model_.give_up_twin();
    return ticket;
  }

  std::vector<std::pair<std::string, const Stack*>> capture_sites() const override {
    std::vector<std::pair<std::string, const Stack*>> sites;
    for (const Kernel* kernel : model_.work().kernels) sites.emplace_back(kernel->name, kernel->captured_at);
    return sites;
  }

  FlagUse flag_use() override { return model_.work().flags; }
  std::vector<InsideShape> insides() override { return model_.insides(*call_.stack()); }

  uint64_t review_holdings() {
    const GraphModel::Work& work = model_.work();
    if (work.holdings.empty()) return 0;
    const bool is_traceable = !work.kernels.empty() && can_trace();
    const Stack* stack = call_.stack();
    Engine& engine = call_.engine;
    return engine.look(
        [&](const Model& model) { return work.holdings.review(model, engine.reporter, stack, is_traceable); });
  }

  CUresult status = CUDA_SUCCESS;

 private:
  Call& call_;
  GraphModel& model_;
  Queue queue_;
};

CUresult launch_watched(Call& call, GraphModel& model, Queue queue, std::optional<RoutineCall>& routine) {
  Engine& engine = call.engine;
  const GraphModel::Work& work = model.work();
  const bool is_new = !std::exchange(work.was_launched, true);
  const Queue last = std::exchange(model.last_queue, queue);
  if (is_new || last.backend != queue.backend || last.stream != queue.stream || queue.stream == CU_STREAM_PER_THREAD)
    engine.tell(GraphLaunching{queue, call.stack(), model.last_launch, is_new ? work.branches.get() : nullptr});
  if (work.deals_with_host || !work.is_complete) engine.tell(HostWork{HostWork::Kind::graph, queue});
  std::vector<CopyPlan> plans;
  for (Copy copy : work.copies) {
    copy.queue = queue;
    copy.in_graph = true;
    plans.push_back(engine.plan_copy(copy, call.stack()));
  }
  GraphLauncher launcher(call, model, queue);
  const uint64_t identity = model.identity + launcher.review_holdings();
  if (work.kernels.empty() && work.is_complete) {
    launcher.run();
  } else {
    engine.launch({pointer_to(identity), "", work.blocks, work.threads / std::max<uint64_t>(work.blocks, 1),
                   work.arguments, queue, true, work.branches.get()},
                  launcher, call.stack());
  }
  const CUresult status = launcher.status;
  for (CopyPlan& plan : plans) {
    if (status != CUDA_SUCCESS) break;
    engine.copy_begins(plan);
    engine.copy_queued(plan);
  }
  engine.tell(GraphLaunched{queue, call.stack(), work.flags.may_signal, model.last_launch});
  if (!routine) return status;
  routine->has_pointers(work.arguments.pointers.size());
  const bool needs_engine = work.deals_with_host || !work.is_complete || std::ranges::any_of(plans, &CopyPlan::crosses);
  needs_engine ? routine->needs_engine() : routine->watched(call.stack());
  return status;
}

// To follow a graph's new arguments on every step costs as much as its kernels would, so that may be slept through.
CUresult launch_known(Call& call, GraphModel& model, Queue queue) {
  const std::lock_guard lock(model.mutex);
  std::optional<RoutineCall> routine;
  if (model.take_change() == GraphModel::Change::arguments && model.kernels)
    routine.emplace(call.engine, RoutineCall::Kind::kernel, mix(model.identity, address_of(queue.stream)));
  if (!routine || !routine->is_slept()) return launch_watched(call, model, queue, routine);
  call.engine.lock_free.sleep.missed_work_on(queue.stream == CU_STREAM_LEGACY);
  call.engine.reporter.count_launch(Counter::launches_skipped);
  return launch_untraced(call, model, queue, *model.kernels);
}

CUresult launch_graph(Call& call, CUgraphExec exec, CUstream stream) {
  Engine& engine = use_engine();
  const Queue queue = queue_for(call.stream(stream));
  const std::shared_ptr<GraphModel> model = model_of(exec);
  if (queue.backend == nullptr && Contexts::get().exiting()) {
    for (Context* context : Contexts::get().all()) context->tracer.stop();
    return forward_unchecked_launch(call);
  }
  if (queue.backend == nullptr) return call.forward();

  const GraphLaunchEntry entry(call, queue);
  CUresult status = CUDA_SUCCESS;
  if (!model) {
    engine.reporter.count_launch(Counter::launches_skipped);
    engine.tell(HostWork{HostWork::Kind::graph, queue});
    status = forward_unpatched(call);
  } else {
    status = launch_known(call, *model, queue);
  }
  if (status == CUDA_SUCCESS) entry.log();
  if (Call::is_own_failure(status)) engine.tell(call.failure(Failure::Kind::launch, status));
  return status;
}

constexpr auto begin_capture_to_graph =
    begin_capture<CUgraph, const CUgraphNode*, const CUgraphEdgeData*, size_t, CUstreamCaptureMode>;
constexpr auto begin_recapture = begin_capture<CUstreamCaptureMode, CUgraph, void*, void*>;
constexpr auto update_11 = update<CUgraphNode*, CUgraphExecUpdateResult*>;
constexpr auto set_kernel = set_node<&Driver::cuGraphKernelNodeSetParams, const CUDA_KERNEL_NODE_PARAMS*>;
constexpr auto set_copy = set_node<&Driver::cuGraphMemcpyNodeSetParams, const CUDA_MEMCPY3D*, CUcontext>;
constexpr auto set_memset = set_node<&Driver::cuGraphMemsetNodeSetParams, const CUDA_MEMSET_NODE_PARAMS*, CUcontext>;
constexpr auto set_host = set_node<&Driver::cuGraphHostNodeSetParams, const CUDA_HOST_NODE_PARAMS*>;
constexpr auto set_record_event = set_node<&Driver::cuGraphEventRecordNodeSetEvent, CUevent>;
constexpr auto set_wait_event = set_node<&Driver::cuGraphEventWaitNodeSetEvent, CUevent>;
constexpr auto set_any = set_node<&Driver::cuGraphNodeSetParams, CUgraphNodeParams*>;

}  // namespace

GPUCHECK_STREAM_HOOK("cuStreamBeginCapture", "", "_ptsz", 10000, begin_capture<>);
GPUCHECK_STREAM_HOOK("cuStreamBeginCapture", "_v2", "_ptsz", 10010, begin_capture<CUstreamCaptureMode>);
GPUCHECK_STREAM_HOOK("cuStreamBeginCaptureToGraph", "", "_ptsz", 12030, begin_capture_to_graph);
GPUCHECK_STREAM_HOOK("cuStreamBeginRecaptureToGraph", "", "_ptsz", 13030, begin_recapture);
GPUCHECK_STREAM_HOOK("cuStreamBeginCaptureToCig", "", "_ptsz", 13010, begin_capture<void*>);
GPUCHECK_STREAM_HOOK("cuStreamEndCapture", "", "_ptsz", 10000, end_capture<CUgraph*>);
GPUCHECK_STREAM_HOOK("cuStreamEndCaptureToCig", "", "_ptsz", 13010, end_capture<>);
GPUCHECK_HOOK("cuGraphInstantiate", "", 10000, instantiate_with_log);
GPUCHECK_HOOK("cuGraphInstantiate", "_v2", 11000, instantiate_with_log);
GPUCHECK_HOOK("cuGraphInstantiateWithFlags", "", 11040, instantiate);
GPUCHECK_STREAM_HOOK("cuGraphInstantiateWithParams", "", "_ptsz", 12000, instantiate_with_parameters);
GPUCHECK_HOOK("cuGraphExecDestroy", "", 10000, destroy_graph);
GPUCHECK_HOOK("cuGraphExecUpdate", "", 10020, update_11);
GPUCHECK_HOOK("cuGraphExecUpdate", "_v2", 12000, update<CUgraphExecUpdateResultInfo*>);
GPUCHECK_HOOK("cuGraphExecKernelNodeSetParams", "", 10010, set_unfollowed_node);
GPUCHECK_HOOK("cuGraphExecKernelNodeSetParams", "_v2", 12000, set_kernel);
GPUCHECK_HOOK("cuGraphExecMemcpyNodeSetParams", "", 10020, set_copy);
GPUCHECK_HOOK("cuGraphExecMemsetNodeSetParams", "", 10020, set_memset);
GPUCHECK_HOOK("cuGraphExecHostNodeSetParams", "", 10020, set_host);
GPUCHECK_HOOK("cuGraphExecEventRecordNodeSetEvent", "", 11010, set_record_event);
GPUCHECK_HOOK("cuGraphExecEventWaitNodeSetEvent", "", 11010, set_wait_event);
GPUCHECK_HOOK("cuGraphExecNodeSetParams", "", 12020, set_any);
GPUCHECK_HOOK("cuGraphExecChildGraphNodeSetParams", "", 11010, set_unfollowed_node);
GPUCHECK_HOOK("cuGraphExecBatchMemOpNodeSetParams", "", 11070, set_unfollowed_node);
GPUCHECK_HOOK("cuGraphExecExternalSemaphoresSignalNodeSetParams", "", 11020, set_unfollowed_node);
GPUCHECK_HOOK("cuGraphExecExternalSemaphoresWaitNodeSetParams", "", 11020, set_unfollowed_node);
GPUCHECK_HOOK("cuGraphNodeSetEnabled", "", 11060, enable_node);
GPUCHECK_STREAM_HOOK("cuGraphUpload", "", "_ptsz", 11010, upload);
GPUCHECK_STREAM_HOOK("cuGraphLaunch", "", "_ptsz", 10000, launch_graph);

}  // namespace gpucheck::cuda
