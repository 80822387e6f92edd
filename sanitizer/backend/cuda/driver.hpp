// The driver's real entry points, for the engine's own calls.
#pragma once

#include <cuda.h>

#include <string>

namespace gpucheck::cuda {

// cuda.h renames many of these to their current version, in this list and wherever a member is used.
// clang-format off
#define GPUCHECK_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxGetStreamPriorityRange) X(cuCtxPopCurrent) X(cuCtxPushCurrent) \
  X(cuCtxRecordEvent) X(cuCtxSynchronize) X(cuDeviceGetAttribute) X(cuDeviceGetName) X(cuDevicePrimaryCtxGetState) \
  X(cuDeviceGetCount) X(cuDeviceGetPCIBusId) X(cuDriverGetVersion) X(cuCtxGetLimit) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventElapsedTime) X(cuEventQuery) X(cuEventRecord) X(cuFuncGetAttribute) \
  X(cuFuncGetModule) X(cuFuncGetName) X(cuFuncGetParamInfo) X(cuGetErrorName) X(cuGetErrorString) \
  X(cuGetProcAddress) X(cuGraphChildGraphNodeGetGraph) X(cuGraphClone) X(cuGraphDestroy) \
  X(cuGraphEventRecordNodeSetEvent) X(cuGraphEventWaitNodeSetEvent) X(cuGraphExecDestroy) X(cuGraphGetNodes) \
  X(cuGraphHostNodeSetParams) X(cuGraphInstantiateWithFlags) X(cuGraphKernelNodeGetParams) \
  X(cuGraphKernelNodeSetParams) X(cuGraphLaunch) X(cuGraphMemcpyNodeGetParams) X(cuGraphMemcpyNodeSetParams) \
  X(cuGraphMemsetNodeGetParams) X(cuGraphMemsetNodeSetParams) X(cuGraphNodeFindInClone) \
  X(cuGraphNodeGetDependencies) X(cuGraphNodeGetType) X(cuGraphNodeSetEnabled) X(cuGraphNodeSetParams) \
  X(cuKernelGetFunction) X(cuLaunchKernel) X(cuMemAlloc) X(cuMemcpyDtoHAsync) X(cuMemcpyHtoDAsync) X(cuMemFree) \
  X(cuMemFreeAsync) X(cuMemGetInfo) X(cuMemHostGetDevicePointer) X(cuMemHostRegister) X(cuModuleGetFunction) \
  X(cuModuleLoadData) X(cuPointerGetAttributes) X(cuStreamCreateWithPriority) X(cuStreamGetCtx) X(cuStreamGetFlags) \
  X(cuMemsetD8Async) X(cuStreamGetCaptureInfo) X(cuStreamIsCapturing) X(cuStreamQuery) X(cuStreamWaitEvent) \
  X(cuGraphKernelNodeGetAttribute) \
  X(cuStreamGetCtx_v2) X(cuStreamWriteValue32) X(cuTensorMapEncodeTiled) X(cuThreadExchangeStreamCaptureMode)
// clang-format on

// A function that this driver lacks returns CUDA_ERROR_NOT_SUPPORTED.
struct Driver {
#define GPUCHECK_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  GPUCHECK_DRIVER_FUNCTIONS(GPUCHECK_MEMBER)
#undef GPUCHECK_MEMBER

  // Of the functions that drivers from 535 on may lack, those without which a feature is lost.
  bool can_wait_for_context;
  bool tells_parameters;
  bool tells_kernel_names;
  bool runs_cuda_13;
};

const Driver& driver();

// "CUDA_ERROR_INVALID_VALUE (invalid argument)".
std::string describe(CUresult status);

// Errors after which the context is lost.
bool is_sticky(CUresult status);

}  // namespace gpucheck::cuda
