// Waits and queries. Whatever the program has waited for, the engine's checks of it have ended too.
#include "cuda/driver_call.hpp"

namespace gpucheck::cuda {
namespace {

template <class... Handle>
CUresult synchronize(Call& call, Handle... /*unused*/) {
  Session& session = call.engine.use().session();
  session.count(Counter::syncs);
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) session.collect();
  return status;
}

CUresult query(Call& call, void* /*handle*/) {
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) call.watches.session.collect();
  return status;
}

}  // namespace

GPUCHECK_HOOK("cuCtxSynchronize", "", 2000, synchronize<>);
GPUCHECK_HOOK("cuCtxSynchronize", "_v2", 13000, synchronize<CUcontext>);
GPUCHECK_HOOK("cuEventSynchronize", "", 2000, synchronize<CUevent>);
GPUCHECK_STREAM_HOOK("cuStreamSynchronize", "", "_ptsz", 2000, synchronize<CUstream>);
GPUCHECK_HOOK("cuEventQuery", "", 2000, query);
GPUCHECK_STREAM_HOOK("cuStreamQuery", "", "_ptsz", 2000, query);

}  // namespace gpucheck::cuda
