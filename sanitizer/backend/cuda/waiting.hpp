// Bounded waits, and the state of stream capture, during which most waits are forbidden.
#pragma once

#include <atomic>
#include <shared_mutex>
#include <thread>

#include "backend/cuda/driver.hpp"
#include "engine/probes/backend.hpp"

namespace gpucheck::cuda {

// How many stream captures are under way in the process.
inline std::atomic<int> captures{0};

// Held to raise that count, and shared by the calls of ours that would invalidate a capture whatever its mode, so that
// none begins between their look at the count and the call.
inline std::shared_mutex capture_gate;

inline bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return captures != 0 &&
         (driver().cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_NONE);
}

// While another stream is captured, a query or an allocation of ours would otherwise invalidate that capture.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Spins on `ready`. Now and then it calls `query`, since work on a device that has failed never becomes ready.
template <class Ready, class Query>
bool spin_until(Seconds limit, Ready ready, Query query) {
  constexpr Seconds kQueryPeriod{200e-6};  // rare enough not to slow other threads' calls
  constexpr Seconds kBusySpell{20e-3};     // after this, a sleep adds little to the wait
  const auto start = Clock::now();
  for (Seconds next_query = kQueryPeriod; !ready();) {
    const Seconds waited = Clock::now() - start;
    if (waited >= limit) return false;
    if (waited < next_query) continue;
    if (waited > kBusySpell) std::this_thread::sleep_for(kQueryPeriod);
    const RelaxedCapture relaxed;
    if (const CUresult status = query(); status != CUDA_SUCCESS && status != CUDA_ERROR_NOT_READY) return ready();
    next_query = waited + kQueryPeriod;
  }
  return true;
}

inline uint32_t read_flag(const uint32_t& flag) { return __atomic_load_n(&flag, __ATOMIC_ACQUIRE); }

}  // namespace gpucheck::cuda
