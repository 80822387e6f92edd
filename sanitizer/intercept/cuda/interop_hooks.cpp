// The calls through which other APIs and other devices write memory, or are put in order with a stream.
#include "engine/base/host_activity.hpp"
#include "intercept/cuda/contexts.hpp"
#include "intercept/cuda/driver_call.hpp"

namespace gpucheck::cuda {
namespace {

// The other side may be waiting for, or be waited for by, anything that the program has queued or does on the host.
CUresult meet_other_side(Call& call, CUstream stream) {
  call.queues_unknown_work(stream);
  return call.forward();
}

CUresult use_semaphores(Call& call, const void* /*semaphores*/, const void* /*parameters*/, unsigned /*count*/,
                        CUstream stream) {
  return meet_other_side(call, stream);
}

CUresult hand_over_resources(Call& call, unsigned /*count*/, void* /*resources*/, CUstream stream) {
  return meet_other_side(call, stream);
}

// Its operands are offsets in endpoints, whose memory counts as shared since it was bound.
CUresult copy_over_fabric(Call& call, size_t /*count*/, void* /*operations*/, unsigned long long /*flags*/,
                          CUstream stream) {
  use_engine().reporter.count(Counter::copies_unscanned);
  return meet_other_side(call, stream);
}

CUresult share(Call& call, Address address) {
  call.engine.tell(Described{.address = address, .is_shared = true});
  host_activity::memory_is_shared = true;
  return call.forward();
}

CUresult export_memory(Call& call, void* /*handle*/, Address address) { return share(call, address); }

CUresult bind(Call& call, uint64_t /*group*/, size_t /*offset*/, Address address, size_t /*bytes*/,
              unsigned long long /*flags*/) {
  return share(call, address);
}

template <class Target>
CUresult bind_on_device(Call& call, Target /*target*/, CUdevice /*device*/, size_t /*offset*/, Address address,
                        size_t /*bytes*/, unsigned long long /*flags*/) {
  return share(call, address);
}

CUresult flush_remote_writes(Call& call, int /*target*/, int /*scope*/) {
  host_activity::memory_is_shared = true;
  return call.forward();
}

}  // namespace

GPUCHECK_STREAM_HOOK("cuSignalExternalSemaphoresAsync", "", "_ptsz", 10000, use_semaphores);
GPUCHECK_STREAM_HOOK("cuWaitExternalSemaphoresAsync", "", "_ptsz", 10000, use_semaphores);
GPUCHECK_STREAM_HOOK("cuGraphicsMapResources", "", "_ptsz", 3000, hand_over_resources);
GPUCHECK_STREAM_HOOK("cuGraphicsUnmapResources", "", "_ptsz", 3000, hand_over_resources);
GPUCHECK_STREAM_HOOK("cuFabricCpyBatchAsync", "", "_ptsz", 13050, copy_over_fabric);
GPUCHECK_HOOK("cuIpcGetMemHandle", "", 4010, export_memory);
GPUCHECK_HOOK("cuMemPoolExportPointer", "", 11020, export_memory);
GPUCHECK_HOOK("cuMulticastBindAddr", "", 12010, bind);
GPUCHECK_HOOK("cuMulticastBindAddr", "_v2", 13010, bind_on_device<uint64_t>);
GPUCHECK_HOOK("cuLogicalEndpointBindAddr", "", 13030, bind_on_device<uint32_t>);
GPUCHECK_HOOK("cuFlushGPUDirectRDMAWrites", "", 11030, flush_remote_writes);

}  // namespace gpucheck::cuda
