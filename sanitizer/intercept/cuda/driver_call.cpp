#include "intercept/cuda/driver_call.hpp"

#include "backend/cuda/patch_api.hpp"

namespace gpucheck::cuda {
namespace {

// A failure that came from the driver has been told there, and cudart only passes it on.
thread_local bool driver_failed_in_runtime_call = false;

// The lock's holder may be asking the Sanitizer API something, or waiting for the command to print a finding.
constexpr Seconds kCallbackLockLimit{6};

struct RuntimeError {
  int code;
  std::string_view text;
  bool blames_copy;
};

// What cudart refuses without asking the driver.
constexpr auto kRuntimeErrors = std::to_array<RuntimeError>({
    {1, "cudaErrorInvalidValue (invalid argument)", true},
    {9, "cudaErrorInvalidConfiguration (invalid configuration argument)", false},
    {12, "cudaErrorInvalidPitchValue (invalid pitch argument)", true},
    {13, "cudaErrorInvalidSymbol (invalid device symbol)", false},
    {21, "cudaErrorInvalidMemcpyDirection (invalid copy direction)", true},
    {98, "cudaErrorInvalidDeviceFunction (invalid device function)", false},
    {209, "cudaErrorNoKernelImageForDevice (the program has no code for this device)", false},
    {222, "cudaErrorUnsupportedPtxVersion (the program's PTX is newer than the driver)", false},
    {400, "cudaErrorInvalidResourceHandle (invalid resource handle)", false},
});

}  // namespace

void* real_driver_function(Hook& hook, const void* caller) {
  void* real = hook.real.load(std::memory_order_relaxed);
  if (real != nullptr) return real;
  real = hook.find_real(caller);
  return hook.real = real != nullptr ? real : hook.load_real();
}

CUresult forward_unchecked_launch(Call& call) {
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) call.engine.reporter.count_launch(Counter::launches_skipped);
  return status;
}

bool Call::is_own_failure(CUresult status) {
  return status != CUDA_SUCCESS && !is_sticky(status) && status != CUDA_ERROR_DEINITIALIZED &&
         status != CUDA_ERROR_NOT_INITIALIZED && status != CUDA_ERROR_INVALID_CONTEXT &&
         status != CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

Failure Call::failure(Failure::Kind kind, CUresult status, std::string detail) {
  return {kind, stack(), name(), describe(status), std::move(detail), "", status};
}

void Call::waited(Waited::Kind kind, Clock::time_point start, Awaited awaited) {
  Waited wait{kind, std::move(awaited)};
  if (wait.blocks()) {
    wait.call = {start, Clock::now()};
    wait.stack = stack();
    TrialRuns::host_waited();
  }
  engine.tell(wait);
  engine.collect();
}

void Call::queues_unknown_work(CUstream given) {
  if (const Queue queue = queue_for(stream(given)); queue.backend != nullptr)
    engine.tell(HostWork{HostWork::Kind::unknown, queue});
}

CUresult Call::finish(CUresult status) {
  status_ = status;
  if (status == CUDA_SUCCESS || status == CUDA_ERROR_NOT_READY) return status;
  // cudart calls the driver before it has a context, and tries again once it has made one.
  driver_failed_in_runtime_call = is_own_failure(status) || is_sticky(status);
  if (is_sticky(status)) {
    if (Context* context = Contexts::get().current()) Contexts::get().failed(*context, status, name(), stack());
  }
  return status;
}

bool is_runtime_call_wanted(std::string_view function) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"cudaGetLastError", "cudaPeekAtLastError", "cudaMemcpy", "cudaMemset", "cudaLaunch", "__cudaLaunch"});
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return function.starts_with(prefix); });
}

void runtime_call_begins() { driver_failed_in_runtime_call = false; }

void runtime_call_failed(std::string_view function, int error) {
  const HookScope scope;
  if (scope.nested()) return;
  Engine& engine = the_engine();
  if (function == "cudaGetLastError" || function == "cudaPeekAtLastError") {
    if (engine.lock_free.awaits_recovery)
      engine.try_tell(kCallbackLockLimit, Aftermath{Aftermath::Kind::error_fetched});
    return;
  }

  const auto* known = std::ranges::find(kRuntimeErrors, error, &RuntimeError::code);
  const bool is_copy = function.starts_with("cudaMemcpy");
  const bool is_launch = function.starts_with("cudaLaunch") || function.starts_with("__cudaLaunch");
  if (driver_failed_in_runtime_call || known == kRuntimeErrors.end() ||
      !(is_copy || is_launch || function.starts_with("cudaMemset"))) {
    return;
  }
  const Failure::Kind kind = is_launch                       ? Failure::Kind::launch
                             : is_copy && known->blames_copy ? Failure::Kind::bad_transfer
                                                             : Failure::Kind::transfer;
  engine.try_tell(kCallbackLockLimit, Failure{kind, engine.stacks.capture(), std::string(function),
                                              std::string(known->text), "", "", error});
}

}  // namespace gpucheck::cuda
