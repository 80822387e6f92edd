// Waits, queries, events and host functions: all that puts streams and the host in order.
#include <unordered_set>
#include "backend/cuda/waiting.hpp"
#include "intercept/cuda/allocating.hpp"
#include "intercept/cuda/driver_call.hpp"

namespace gpucheck::cuda {
namespace {

constexpr Wait::Kind kQuery = Wait::Kind::query;
constexpr Seconds kLockLimit{0.5};

template <Wait::Kind kKind, class Pick>
CUresult wait_for(Call& call, Pick awaited) {
  if (kKind != kQuery) call.engine.use().session().count(Counter::syncs);
  const auto start = kKind != kQuery ? Clock::now() : Clock::time_point{};
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS && Engine::if_in_use() != nullptr) call.waited(kKind, start, awaited);
  return status;
}

// With a context given, it may be another or a green one, so all are taken to be meant.
template <class... Handle>
CUresult wait_for_context(Call& call, Handle... handle) {
  const Context* context = (... || (handle != nullptr)) ? nullptr : Contexts::get().current();
  return wait_for<Wait::Kind::call>(call, [&](Order& order) { return order.everything(context); });
}

template <Wait::Kind kKind>
CUresult wait_for_stream(Call& call, CUstream stream) {
  const Queue queue = queue_for(call.stream(stream));
  if (queue.backend == nullptr) return call.forward();
  return wait_for<kKind>(call, [&](Order& order) -> const Order::Frontier& { return order.frontier(queue); });
}

template <Wait::Kind kKind>
CUresult wait_for_event(Call& call, CUevent event) {
  return wait_for<kKind>(call, [&](Order& order) {
    if (kKind != kQuery) call.watches.caches.event_awaited_or_destroyed(event);
    return order.event(event);
  });
}

// Forwards the call, and on success applies it to the order.
template <class Apply>
CUresult reorder(Call& call, Apply apply) {
  const CUresult status = call.forward();
  const std::lock_guard lock(call.watches.session.mutex);
  if (status == CUDA_SUCCESS) apply(call.watches.session.order);
  return status;
}

// The events that take the time. The session's lock guards them.
std::unordered_set<CUevent>& timers() {
  static auto* const events = new std::unordered_set<CUevent>;
  return *events;
}

CUresult create_event(Call& call, CUevent* event, unsigned flags) {
  return reorder(call, [&](Order& /*order*/) {
    if ((flags & CU_EVENT_DISABLE_TIMING) == 0) timers().insert(*event);
    const auto [address, allocating_call] = latest_allocation;
    if (flags != CU_EVENT_DISABLE_TIMING || allocating_call + 1 != Call::made_by_thread) return;
    if (const AllocationPtr buffer = call.watches.session.allocations.find_outer(address))
      call.watches.caches.event_made_for(buffer, *event);
  });
}

CUresult destroy_event(Call& call, CUevent event) {
  {
    const std::lock_guard lock(call.watches.session.mutex);
    timers().erase(event);
    call.watches.caches.event_awaited_or_destroyed(event);
    call.watches.session.order.forget_event(event);
  }
  return call.forward();
}

template <class... Flags>
CUresult record_event(Call& call, CUevent event, CUstream stream, Flags... /*unused*/) {
  const Queue queue = queue_for(call.stream(stream));
  Session& session = call.watches.session;
  std::unique_lock lock(session.mutex);
  const bool is_timer = queue.backend != nullptr && timers().contains(event);
  lock.unlock();
  // Or the patches of the warm-up would come off while the clock runs.
  if (is_timer && TrialRuns::timer_recorded(*call.stack()) && !session.traces_all)
    static_cast<Context*>(queue.backend)->tracer.exclude_tracing();
  return reorder(call, [&](Order& order) {
    queue.backend != nullptr ? order.record(event, queue) : order.forget_event(event);
    call.watches.caches.event_recorded(event);
  });
}

template <class... Handle>
CUresult forget_event(Call& call, Handle... handles) {
  return reorder(call, [&](Order& order) { (order.forget_event(handles), ...); });
}

CUresult stream_waits(Call& call, CUstream stream, CUevent event, unsigned /*flags*/) {
  // Before the call, since it may make the stream join a capture, and then nothing may be asked about it.
  if (const Queue queue = queue_for(call.stream(stream)); queue.backend != nullptr) {
    Session& session = call.watches.session;
    const std::lock_guard lock(session.mutex);
    session.order.stream_waits(queue, session.order.event(event));
    call.watches.caches.event_awaited_or_destroyed(event);
  }
  return call.forward();
}

// Every stream of a context waits, which is as if the host had.
CUresult context_waits(Call& call, void* /*context*/, CUevent event) {
  return reorder(call, [&](Order& order) { order.host_waited(order.event(event)); });
}

// Whatever was queued so far, or the host, may be what writes the value.
template <class Value>
CUresult wait_for_value(Call& call, CUstream stream, Address /*address*/, Value /*value*/, unsigned /*flags*/) {
  const Queue queue = queue_for(call.stream(stream));
  return reorder(call, [&](Order& /*order*/) {
    if (queue.backend != nullptr) call.watches.traffic.unknown_work_queued(queue);
  });
}

CUresult read_timer(Call& call, float* /*milliseconds*/, CUevent /*start*/, CUevent end) {
  return reorder(call, [&](Order& order) {
    call.watches.traffic.stalls.timed();
    call.watches.traffic.waited({kQuery}, order.event(end));
  });
}

// A host function can tell the program that the work before it has ended, so running it counts as a wait.
template <class... Leading>
struct HostFunction {
  using Function = void (*)(Leading..., void*);

  static void run(Leading... leading, void* self) {
    const std::unique_ptr<HostFunction> call(static_cast<HostFunction*>(self));
    Watches& watches = Engine::get().watches;
    {
      const HookScope scope;
      // The lock's holder may be inside the driver, behind a thread that waits for this very function.
      std::unique_lock lock(watches.session.mutex, std::defer_lock);
      for (const auto start = Clock::now(); !lock.try_lock() && Clock::now() - start < kLockLimit;)
        std::this_thread::yield();
      if (lock) {
        watches.traffic.waited({kQuery}, call->earlier_work);
      } else {
        watches.traffic.flights.excuse_all();
        watches.session.count(Counter::calls_unchecked);
      }
    }
    call->function(leading..., call->argument);
    watches.traffic.flights.host_function_ended();
  }

  Function function;
  void* argument;
  Order::Frontier earlier_work;
};

template <class Wrapper, class... Flags>
CUresult queue_host_function(Call& call, CUstream stream, typename Wrapper::Function function, void* argument,
                             Flags... flags) {
  const Queue queue = queue_for(call.stream(stream));
  if (queue.backend == nullptr || function == nullptr) return call.forward();
  Traffic& traffic = call.watches.traffic;
  std::unique_lock lock(call.watches.session.mutex);
  traffic.stalls.queued(call.watches.session.order.issue(queue), StallWatch::Yield::anything);
  traffic.flights.host_function_queued();
  auto* wrapper = new Wrapper{function, argument, call.watches.session.order.frontier(queue)};
  lock.unlock();
  const CUresult status = call.forward_with(stream, &Wrapper::run, static_cast<void*>(wrapper), flags...);
  if (status == CUDA_SUCCESS) return status;
  delete wrapper;
  traffic.flights.host_function_ended();
  return status;
}

constexpr auto add_callback = queue_host_function<HostFunction<CUstream, CUresult>, unsigned>;
constexpr auto launch_host_function_with_mode = queue_host_function<HostFunction<>, unsigned>;
constexpr auto record_context_event = forget_event<void*, CUevent>;

}  // namespace

GPUCHECK_HOOK("cuCtxSynchronize", "", 2000, wait_for_context<>);
GPUCHECK_HOOK("cuCtxSynchronize", "_v2", 13000, wait_for_context<CUcontext>);
GPUCHECK_HOOK("cuEventSynchronize", "", 2000, wait_for_event<Wait::Kind::call>);
GPUCHECK_STREAM_HOOK("cuStreamSynchronize", "", "_ptsz", 2000, wait_for_stream<Wait::Kind::call>);
GPUCHECK_HOOK("cuEventQuery", "", 2000, wait_for_event<kQuery>);
GPUCHECK_STREAM_HOOK("cuStreamQuery", "", "_ptsz", 2000, wait_for_stream<kQuery>);
GPUCHECK_HOOK("cuEventElapsedTime", "", 2000, read_timer);
GPUCHECK_HOOK("cuEventElapsedTime", "_v2", 12080, read_timer);

GPUCHECK_STREAM_HOOK("cuEventRecord", "", "_ptsz", 2000, record_event<>);
GPUCHECK_STREAM_HOOK("cuEventRecordWithFlags", "", "_ptsz", 11010, record_event<unsigned>);
GPUCHECK_HOOK("cuCtxRecordEvent", "", 12050, record_context_event);
GPUCHECK_HOOK("cuGreenCtxRecordEvent", "", 12040, record_context_event);
GPUCHECK_HOOK("cuEventCreate", "", 2000, create_event);
GPUCHECK_HOOK("cuEventDestroy", "_v2", 4000, destroy_event);
GPUCHECK_STREAM_HOOK("cuStreamWaitEvent", "", "_ptsz", 3020, stream_waits);
GPUCHECK_HOOK("cuCtxWaitEvent", "", 12050, context_waits);
GPUCHECK_HOOK("cuGreenCtxWaitEvent", "", 12040, context_waits);
GPUCHECK_STREAM_HOOK("cuStreamWaitValue32", "_v2", "_ptsz", 11070, wait_for_value<uint32_t>);
GPUCHECK_STREAM_HOOK("cuStreamWaitValue64", "_v2", "_ptsz", 11070, wait_for_value<uint64_t>);
GPUCHECK_STREAM_HOOK("cuLaunchHostFunc", "", "_ptsz", 10000, queue_host_function<HostFunction<>>);
GPUCHECK_STREAM_HOOK("cuLaunchHostFunc", "_v2", "_ptsz", 13010, launch_host_function_with_mode);
GPUCHECK_STREAM_HOOK("cuStreamAddCallback", "", "_ptsz", 5000, add_callback);

}  // namespace gpucheck::cuda
