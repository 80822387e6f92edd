#include "intercept/cuda/allocating.hpp"

#include <fmt/core.h>

#include <utility>

#include "backend/cuda/waiting.hpp"
#include "intercept/pools/pool_adapter.hpp"

namespace gpucheck::cuda {
namespace {

// Longer than other waits, since giving up fails an allocation that might have succeeded without gpucheck.
constexpr Seconds kOutOfMemoryWait{20};

// True if there was anything to give back.
bool give_back_quarantine(Call& call) {
  Context* context = Contexts::get().current();
  // Freeing waits for the device without limit, and what was freed in stream order may still be in use.
  if (context == nullptr || !call.engine.lock_free.has_quarantine || !Context::Idle(*context).wait(kOutOfMemoryWait))
    return false;
  const MemoryChange change;
  const RelaxedCapture relaxed;
  if (!empty_quarantine(call.engine, *context)) return false;
  // A pool returns its spare memory to the device only at a synchronization.
  const std::shared_lock no_capture_begins(capture_gate);
  if (captures == 0) driver().cuCtxSynchronize();
  return true;
}

std::string describe_request(const MemoryRequest& request) {
  const auto [bytes, free_bytes, total_bytes] = request;
  const std::string asked = bytes != 0 ? fmt::format("It asked for {}. ", size_text(bytes)) : "";
  if (total_bytes == 0) return asked;
  return fmt::format("{}The device has {} of {} free.", asked, size_text(free_bytes), size_text(total_bytes));
}

}  // namespace

CUresult allocate(Call& call, uint64_t bytes, uint64_t& red_zone, const std::function<CUresult(uint64_t)>& attempt) {
  use_engine();
  look_into_pool(*call.stack());
  CUresult status = attempt(red_zone);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    const bool had_red_zone = std::exchange(red_zone, 0) != 0;
    if (give_back_quarantine(call) || had_red_zone) status = attempt(0);
  }
  if (status == CUDA_SUCCESS) {
    call.engine.succeeded({Aftermath::Kind::allocation_succeeded, call.stack()});
  } else if (Call::is_own_failure(status)) {
    const RelaxedCapture relaxed;
    MemoryRequest request{bytes};
    driver().cuMemGetInfo(&request.free_bytes, &request.total_bytes);
    Failure failure = call.failure(Failure::Kind::allocation, status, describe_request(request));
    // A pool creates all the pieces of one request before it maps any.
    failure.request = {bytes + unmapped_bytes, request.free_bytes + unmapped_bytes, request.total_bytes};
    if (status == CUDA_ERROR_OUT_OF_MEMORY) failure.device = Contexts::get().current();
    call.engine.tell(failure);
  }
  return status;
}

CUresult allocate(Call& call, uint64_t bytes) {
  uint64_t no_red_zone = 0;
  return allocate(call, bytes, no_red_zone, [&](uint64_t /*red_zone*/) { return call.forward(); });
}

bool empty_quarantine(Engine& engine, const Context& context, bool in_streams_too) {
  const auto leaves = [&](const Allocation& buffer, const void* lane) {
    return buffer.backend == &context && (lane == nullptr || in_streams_too);
  };
  const std::vector<Address> released = engine.tell(QuarantineGivesWay{leaves}).to_free;
  for (const Address address : released) driver().cuMemFree(address);
  return !released.empty();
}

void add_with_blocking_fill(Call& call, Context& context, const Allocation& buffer) {
  if (context.own_stream_stalled) {
    const RelaxedCapture relaxed;
    context.own_stream_stalled =
        driver().cuStreamQuery(static_cast<CUstream>(context.own_queue().stream)) != CUDA_SUCCESS;
  }
  if (call.engine.tell(Allocating{buffer, context.own_stream_stalled ? Queue{} : context.own_queue(), Fill::blocking})
          .is_in_time)
    return;
  context.own_stream_stalled = true;
  call.engine.reporter.note("Some allocations were not poisoned, because kernels kept the whole device busy.");
}

}  // namespace gpucheck::cuda
