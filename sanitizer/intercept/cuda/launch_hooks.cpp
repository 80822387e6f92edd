// Every way to launch a kernel.
#include <fmt/core.h>

#include <array>
#include <bit>
#include <boost/core/demangle.hpp>

#include "backend/cuda/capture_sites.hpp"
#include "backend/cuda/waiting.hpp"
#include "engine/routine_call.hpp"
#include "intercept/cuda/covered_launches.hpp"
#include "intercept/cuda/work_logging.hpp"

namespace gpucheck::cuda {
namespace {

bool is_filtered_out(Kernel& kernel, Engine& engine) {
  if (!engine.options.filters_kernels()) return false;
  std::call_once(kernel.filtered, [&] {
    kernel.is_wanted = engine.options.wants_kernel(kernel.name, boost::core::demangle(kernel.name.c_str()));
    if (!kernel.is_wanted) engine.reporter.note("Some kernels were not traced, because of the kernel filters.");
  });
  return !kernel.is_wanted;
}

class KernelLauncher : public Launcher {
 public:
  KernelLauncher(Call& call, Context& context, Kernel& kernel, CUstream stream, const Geometry& geometry)
      : call_(call), context_(context), kernel_(kernel), stream_(stream), geometry_(geometry) {}

  bool can_trace() override {
    Engine& engine = call_.engine;
    const bool is_trial = care == TrialRuns::Care::untouched || (care == TrialRuns::Care::timed && kernel_.was_traced);
    return (!is_trial || engine.lock_free.traces_all) && context_.tracer.can_trace(kernel_) &&
           !is_filtered_out(kernel_, engine);
  }

  bool can_stage() const override { return geometry_.shared_bytes != 0 || kernel_.has_private_memory; }
  // A kernel with shared memory and the barriers of a cluster was seen to end early under patches that were idle.
  bool can_keep_patches() const override { return !can_stage() && geometry_.is_plain && !kernel_.needs_clusters; }
  bool has_loop() override { return context_.tracer.flow_of(kernel_).has_loop; }
  bool can_split() override {
    return geometry_.is_plain && !kernel_.needs_clusters && !context_.tracer.flow_of(kernel_).may_wait;
  }

  FlagUse flag_use() override { return context_.tracer.flag_use_of(kernel_); }

  std::vector<InsideShape> insides() override { return {context_.tracer.inside_of(kernel_, geometry_)}; }

  const KernelTypes& types() override {
    std::call_once(kernel_.read_types, [this] {
      std::vector<size_t> words;
      for (const Kernel::Parameter& parameter : kernel_.parameters) words.push_back((parameter.bytes + 7) / 8);
      kernel_.types = {kernel_.name, words};
    });
    return kernel_.types;
  }

  bool run() override { return run_untraced(false); }
  bool run_light() override { return run_untraced(true); }

  std::shared_ptr<TraceTicket> run_traced(const TraceRequest& request) override {
    auto ticket = context_.tracer.trace(stream_, std::array{&kernel_}, request, false,
                                        [this] { return (status = forward()) == CUDA_SUCCESS; });
    // A later part of a split launch meets the fault of an earlier one, which a single launch would not have.
    if (ticket) status = CUDA_SUCCESS;
    if (ticket) kernel_.was_traced = true;
    failed_with_patches_ = status != CUDA_SUCCESS;
    return ticket;
  }

  CUresult status = CUDA_SUCCESS;
  TrialRuns::Care care = TrialRuns::Care::none;
  std::optional<RoutineCall> routine;
  void* const* values = nullptr;

 private:
  bool run_untraced(bool is_light) {
    if (routine) routine->bookkeeping_ends();
    context_.tracer.run(kernel_, is_light, [this] { return (status = forward()) == CUDA_SUCCESS; });
    if (status == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES || status == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
      // The patches may still be on, if the device was busy.
      const std::vector kernels{&kernel_};
      const auto admitted = context_.tracer.admit_graph(&kernels);
      status = forward();
    }
    // The patches need registers, which a cooperative or very wide launch may not have to spare.
    if (status == CUDA_SUCCESS && failed_with_patches_) {
      kernel_.untraceable = true;
      call_.engine.reporter.note("Some kernels were too large to launch with the tracer, and ran without it.");
    }
    return status == CUDA_SUCCESS;
  }

  CUresult forward() {
    return forward_logged(call_, {context_, stream_, &kernel_, values, routine ? &*routine : nullptr});
  }

  Call& call_;
  Context& context_;
  Kernel& kernel_;
  CUstream stream_;
  const Geometry& geometry_;
  bool failed_with_patches_ = false;
};

std::string describe_launch(const Geometry& geometry, const Kernel& kernel) {
  const auto& [grid, block, shared_bytes, is_plain, has_clusters] = geometry;
  const auto attribute = [&](CUfunction_attribute which) {
    int value = 0;
    driver().cuFuncGetAttribute(&value, which, kernel.function);
    return static_cast<unsigned>(value);
  };
  const unsigned max_threads = attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  const unsigned max_shared = attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  std::string cause;
  if (geometry.blocks() == 0 || geometry.threads() == 0) {
    cause = " No dimension may be 0.";
  } else if (grid[1] > 65535 || grid[2] > 65535) {
    cause = " A grid's y and z stop at 65535.";
  } else if (block[2] > 64) {
    cause = " A block's z stops at 64.";
  } else if (max_threads != 0 && geometry.threads() > max_threads) {
    cause = fmt::format(" This kernel takes at most {} threads in a block.", max_threads);
  } else if (max_threads != 0 && shared_bytes > max_shared) {
    cause = fmt::format(" This kernel takes at most {} bytes, unless cudaFuncSetAttribute raises that.", max_shared);
  }
  return fmt::format("The grid was ({}, {}, {}) and the block ({}, {}, {}), with {} of dynamic shared memory.{}",
                     grid[0], grid[1], grid[2], block[0], block[1], block[2], count_of(shared_bytes, "byte"), cause);
}

// One call to launch a kernel, in each of the ways that the engine deals with it.
class KernelCall {
 public:
  KernelCall(Call& call, Context& context, Kernel& kernel, CUstream stream, const Geometry& geometry, void** values,
             void** extra)
      : call_(call),
        queue_{&context, stream},
        kernel_(kernel),
        geometry_(geometry),
        extra_(extra),
        launcher_(call, context, kernel, stream, geometry) {
    launcher_.values = values;
  }

  CUresult captured() {
    kernel_.captured_at = call_.stack();
    launcher_.status = call_.forward();
    if (launcher_.status == CUDA_SUCCESS) CaptureSites::note(static_cast<CUstream>(queue_.stream), call_.stack());
    return outcome();
  }

  // By the checks of the library call that it is part of.
  CUresult covered() {
    if (covered_queue.backend == nullptr) note_missed();
    launcher_.run();
    call_.engine.reporter.count_launch(*launches_covered_as);
    return launcher_.status;
  }

  CUresult slept_or_watched() {
    const uint64_t what = mix(mix(address_of(&kernel_), address_of(queue_.stream)), std::bit_width(geometry_.blocks()));
    if (!launcher_.routine.emplace(call_.engine, RoutineCall::Kind::kernel, what).is_slept()) return watched();
    note_missed();
    call_.engine.reporter.count_launch(Counter::launches_skipped);
    return launcher_.run() ? CUDA_SUCCESS : outcome();
  }

 private:
  void note_missed() { call_.engine.lock_free.sleep.missed_work_on(queue_.stream == CU_STREAM_LEGACY); }

  CUresult watched() {
    Arguments arguments;
    kernel_.read_arguments(launcher_.values, extra_, arguments);
    launcher_.routine->has_pointers(arguments.pointers.size());
    launcher_.care = call_.engine.trials.launching(*call_.stack(), kernel_.kind);
    // Taking patches off waits for the device, which cannot be done behind this kernel.
    if (kernel_.kind == KernelKind::tuner_delay) static_cast<Context*>(queue_.backend)->tracer.exclude_tracing();
    call_.engine.launch({&kernel_, kernel_.name, geometry_.blocks(), geometry_.threads(), arguments, queue_}, launcher_,
                        call_.stack());
    launcher_.care == TrialRuns::Care::untouched ? launcher_.routine->needs_engine()
                                                 : launcher_.routine->watched(call_.stack());
    return outcome();
  }

  CUresult outcome() {
    const CUresult status = launcher_.status;
    if (status == CUDA_SUCCESS ? !call_.engine.lock_free.awaits_recovery : !Call::is_own_failure(status)) return status;
    Arguments arguments;
    kernel_.read_arguments(launcher_.values, extra_, arguments);
    const LaunchIdentity identity{&kernel_, arguments.pointer_hash()};
    if (status == CUDA_SUCCESS) {
      call_.engine.tell(Aftermath{Aftermath::Kind::launch_succeeded, nullptr, identity});
      return status;
    }
    Failure failure = call_.failure(Failure::Kind::launch, status, describe_launch(geometry_, kernel_));
    failure.call = "a kernel launch";
    failure.kernel = kernel_.name;
    failure.launch = identity;
    call_.engine.tell(failure);
    return status;
  }

  Call& call_;
  Queue queue_;
  Kernel& kernel_;
  const Geometry& geometry_;
  void** extra_;
  KernelLauncher launcher_;
};

CUresult launch(Call& call, CUfunction handle, const Geometry& geometry, CUstream given, void** values, void** extra) {
  use_engine();
  CUstream stream = call.stream(given);
  const bool is_captured = is_capturing(stream);
  Context* context = is_captured ? Contexts::get().current()
                     : launches_covered_as && covered_queue.stream == stream
                         ? static_cast<Context*>(covered_queue.backend)
                         : Contexts::get().of_stream(stream);
  if (context == nullptr || handle == nullptr) return forward_unchecked_launch(call);
  // A default stream's context is the current one.
  std::optional<ContextScope> scope;
  if (!is_default_stream(stream)) scope.emplace(context->handle());
  KernelCall one(call, *context, context->kernels.find(handle), stream, geometry, values, extra);
  return is_captured ? one.captured() : launches_covered_as ? one.covered() : one.slept_or_watched();
}

CUresult launch_kernel(Call& call, CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
                       void** values, void** extra) {
  return launch(call, kernel, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes}, stream, values,
                extra);
}

CUresult launch_cooperative(Call& call, CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                            CUstream stream, void** values) {
  return launch(call, kernel, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, false}, stream,
                values, nullptr);
}

bool makes_clusters(const CUlaunchAttribute& attribute) {
  const auto& cluster = attribute.value.clusterDim;
  return attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && cluster.x * cluster.y * cluster.z > 1;
}

bool is_plain(const CUlaunchAttribute& attribute) {
  switch (attribute.id) {
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: return attribute.value.cooperative == 0;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION: return !makes_clusters(attribute);
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
      return attribute.value.programmaticStreamSerializationAllowed == 0;
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY: return true;
    default: return false;
  }
}

CUevent event_recorded_by(const CUlaunchAttribute& attribute) {
  return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT        ? attribute.value.programmaticEvent.event
         : attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT ? attribute.value.launchCompletionEvent.event
                                                                       : nullptr;
}

CUresult launch_configured(Call& call, const CUlaunchConfig* config, CUfunction kernel, void** values, void** extra) {
  if (config == nullptr) return call.forward();
  const std::span attributes(config->attrs, config->attrs != nullptr ? config->numAttrs : 0);
  const Geometry geometry{{config->gridDimX, config->gridDimY, config->gridDimZ},
                          {config->blockDimX, config->blockDimY, config->blockDimZ},
                          config->sharedMemBytes,
                          std::ranges::all_of(attributes, is_plain),
                          std::ranges::any_of(attributes, makes_clusters)};
  const CUresult status = launch(call, kernel, geometry, config->hStream, values, extra);
  for (const CUlaunchAttribute& attribute : attributes) {
    if (CUevent event = status == CUDA_SUCCESS ? event_recorded_by(attribute) : nullptr)
      call.engine.tell(EventCall{EventCall::Kind::recorded_unseen, event});
  }
  return status;
}

// The oldest calls keep the block's shape and the arguments in the driver, so their launches are told apart by place.
template <class... Stream>
CUresult launch_grid(Call& call, CUfunction kernel, int width, int height, Stream... stream) {
  const Geometry geometry{{static_cast<unsigned>(width), static_cast<unsigned>(height), 1}, {1, 1, 1}, 0, false};
  return launch(call, kernel, geometry, call.stream(stream...), nullptr, nullptr);
}

CUresult launch_one_block(Call& call, CUfunction kernel) { return launch_grid(call, kernel, 1, 1); }

CUresult launch_on_many_devices(Call& call, CUDA_LAUNCH_PARAMS* /*launches*/, unsigned /*count*/, unsigned /*flags*/) {
  use_engine().reporter.count_launch(Counter::launches_skipped);
  std::vector<std::shared_lock<Tracer::Gate>> admitted;  // like a graph whose kernels are not known
  for (Context* context : Contexts::get().all()) admitted.push_back(context->tracer.admit_graph(nullptr));
  const CUresult status = call.forward();
  if (Call::is_own_failure(status)) call.engine.tell(call.failure(Failure::Kind::launch, status));
  return status;
}

}  // namespace

GPUCHECK_STREAM_HOOK("cuLaunchKernel", "", "_ptsz", 4000, launch_kernel);
GPUCHECK_STREAM_HOOK("cuLaunchKernelEx", "", "_ptsz", 11060, launch_configured);
GPUCHECK_STREAM_HOOK("cuLaunchCooperativeKernel", "", "_ptsz", 9000, launch_cooperative);
GPUCHECK_HOOK("cuLaunchCooperativeKernelMultiDevice", "", 9000, launch_on_many_devices);
GPUCHECK_HOOK("cuLaunch", "", 2000, launch_one_block);
GPUCHECK_HOOK("cuLaunchGrid", "", 2000, launch_grid<>);
GPUCHECK_HOOK("cuLaunchGridAsync", "", 2000, launch_grid<CUstream>);

}  // namespace gpucheck::cuda
