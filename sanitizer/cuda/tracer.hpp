#pragma once

#include <atomic>
#include <functional>
#include <set>
#include <shared_mutex>

#include "core/journal.hpp"
#include "core/session.hpp"
#include "cuda/kernels.hpp"
#include "cuda/patch_api.hpp"
#include "cuda/trace_buffers.hpp"

namespace gpucheck::cuda {

// Puts the patches on and takes them off, in one context. Doing either waits, without limit, for all of the context's
// work, so the tracer first makes a bounded wait of its own and keeps other launches out in between.
class Tracer {
 public:
  using Gate = std::shared_timed_mutex;

  Tracer(PatchApi* api, CUcontext context, Session& session, Journal& journal, std::function<bool()> wait_until_idle);

  bool can_trace(const Kernel& kernel) const;

  // `alone` also waits for all earlier work. Null if nothing was launched.
  std::shared_ptr<TraceTicket> trace(CUstream stream, std::span<Kernel* const> kernels,
                                     std::span<const TraceRegion> regions, bool alone,
                                     const std::function<bool()>& launch);

  // Hold the result across a launch that is not traced. If the patches cannot come off now, it runs slowly with them.
  std::shared_lock<Gate> admit(CUmodule module);

  // For a graph, which must not meet patches that it was not instantiated with. `kernels` is null if they are unknown.
  std::shared_lock<Gate> admit_graph(const std::vector<Kernel*>* kernels);

  // For the start of a capture, after which nothing may wait for the context.
  std::unique_lock<Gate> exclude_tracing();

  void forget_unloaded();
  // Waits for a trace that another thread has begun, and takes every patch off. Set `tracing_stopped` first.
  void stop();

 private:
  void unpatch_all();
  void try_unpatch_all();
  KernelPlace locate(std::span<Kernel* const> kernels, uint64_t pc) const;

  PatchApi* api_;
  CUcontext context_;
  Session& session_;
  Journal& journal_;
  std::function<bool()> wait_until_idle_;
  Gate gate_;
  std::set<CUmodule> patched_;
  TraceBuffers buffers_;
};

// Graphs that the device launches by itself could meet a patch at any time, so tracing stops once there is one.
inline std::atomic<bool> tracing_stopped{false};

}  // namespace gpucheck::cuda
