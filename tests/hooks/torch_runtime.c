// As much of cudart as PyTorch's allocator needs, on top of the stand-in driver. Both use the same codes for errors.
#include <cuda.h>
#include <dlfcn.h>

int cudaGetDeviceCount(int* count) { return *count = 1, 0; }
int cudaGetDevice(int* device) { return *device = 0, 0; }
int cudaSetDevice(int device) { return device; }
int cudaDriverGetVersion(int* version) { return *version = CUDA_VERSION, 0; }
int cudaGetLastError(void) { return 0; }
int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) { return *least = *greatest = 0; }
int cudaThreadExchangeStreamCaptureMode(int* mode) { return *mode = 0; }
int cudaMalloc(CUdeviceptr* address, size_t bytes) { return cuMemAlloc(address, bytes); }
int cudaFree(CUdeviceptr address) { return cuMemFree(address); }
int cudaMemGetInfo(size_t* free_bytes, size_t* total) { return cuMemGetInfo(free_bytes, total); }
int cudaStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return cuStreamIsCapturing(stream, status);
}

static int unsupported(void) { return CUDA_ERROR_NOT_SUPPORTED; }

// PyTorch insists on finding many functions that it then never calls.
int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version, unsigned long long flags,
                                     int* status) {
  (void)version, (void)flags;
  *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
  if (*function == NULL) *function = (void*)unsupported;
  return *status = 0;
}

// Every property is zero, if the caller has cleared them.
int cudaGetDeviceProperties(void* properties, int device) { return (void)properties, device; }
int cudaGetDeviceProperties_v2(void* properties, int device) { return (void)properties, device; }
