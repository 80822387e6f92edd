#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <set>
#include <shared_mutex>

#include "backend/cuda/heap_watch.hpp"
#include "backend/cuda/kernels.hpp"
#include "backend/cuda/patch_api.hpp"
#include "backend/cuda/trace_buffers.hpp"
#include "engine/engine.hpp"
#include "engine/findings/journal.hpp"
#include "engine/probes/launch.hpp"

namespace gpucheck::cuda {

// Puts the patches on and takes them off, in one context. Doing either waits, without limit, for all of the context's
// work, so the tracer first makes a bounded wait of its own and keeps other launches out in between.
class Tracer {
 public:
  using Gate = std::shared_timed_mutex;

  Tracer(PatchApi* api, CUcontext context, Engine& engine, Journal& journal, std::function<bool()> wait_until_idle);

  // The library does not tell its version, so this tries what only newer ones can do. The context must be idle.
  void learn_abilities(KernelTable& kernels, CUstream stream, CUdeviceptr scratch);

  bool can_trace(const Kernel& kernel) const;

  cubin::Flow flow_of(Kernel& kernel) const;
  FlagUse flag_use_of(Kernel& kernel) const;
  InsideShape inside_of(const Kernel& kernel, const Geometry& geometry) const;

  // A graph is launched `alone`, which also waits for all earlier work. Null if nothing was launched. For a split
  // launch, `launch` is called several times.
  std::shared_ptr<TraceTicket> trace(CUstream stream, std::span<Kernel* const> kernels, const TraceRequest& request,
                                     bool alone, const std::function<bool()>& launch);

  // Makes a launch that is not traced. If it `is_light`, or the patches cannot come off now, it runs with them idle.
  bool run(Kernel& kernel, bool is_light, const std::function<bool()>& launch);

  // For a graph, which must not meet patches that it was not instantiated with. `kernels` is null if they are unknown.
  std::shared_lock<Gate> admit_graph(const std::vector<Kernel*>* kernels);
  // Calls `launch`, with the patches idle, if those of `kernels` cannot come off now. False if it did not launch.
  bool launch_if_patched(const std::vector<Kernel*>& kernels, const std::function<bool()>& launch);

  // For the start of a capture, after which nothing may wait for the context.
  std::unique_lock<Gate> exclude_tracing();

  void forget_unloaded();
  // Waits for a trace that another thread has begun, and takes every patch off. Set `tracing_stopped` first.
  void stop();

 private:
  class Split;

  struct Patched {
    Patches patches;
    bool stays_on = false;  // when those of other modules come off
  };

  const cubin::MemoryUse& memory_use_of(Kernel& kernel) const;
  // Under the gate, before `kernels` run without the patches of malloc and free.
  void miss_heap_calls(std::span<Kernel* const> kernels);
  bool can_patch_other_spaces(const Kernel& kernel) const;
  bool needs_patch(Kernel& kernel, Patches patches) const;
  LocalBounds local_bounds_of(Kernel& kernel) const;
  void measure_stack_top(TraceBuffers::Loaded& tables);

  bool patch(CUmodule module, Patches patches);
  void unpatch_all();
  void try_unpatch(CUmodule module);
  void try_unpatch_all_under_gate();

  PatchApi* api_;
  CUcontext context_;
  Engine& engine_;
  Journal& journal_;
  std::function<bool()> wait_until_idle_;
  Gate gate_;
  std::map<CUmodule, Patched> patched_;
  std::optional<bool> has_inside_patches_;      // empty until a launch wants them
  std::optional<CUfunction> stack_top_kernel_;  // likewise, and null if it could not be loaded
  HeapWatch heap_{engine_, context_};
  TraceSettings abilities_{};
  TraceBuffers buffers_{engine_, context_};
};

// Graphs that the device launches by itself could meet a patch at any time, so tracing stops once there is one.
inline std::atomic<bool> tracing_stopped{false};

}  // namespace gpucheck::cuda
