/* Stands in for libcuda.so.1 and cuBLAS. The environment describes the machine:
 *   STAND_IN_GPUS     compute capabilities, such as "90 86"
 *   STAND_IN_VERSION  such as 13000
 *   STAND_IN_INIT     what cuInit returns
 *   STAND_IN_DEFECT   crash, copies, gemm, cublas or no-code
 * It runs one kernel, the doctor's matrix product. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { kInvalidValue = 1, kOutOfMemory = 2, kNoDevice = 100, kNoCode = 209, kNotFound = 500 };
enum { kArenaBytes = 64 << 20, kMaxGpus = 8 };

static int capabilities[kMaxGpus];
static int gpus;
static char* arena;
static size_t used;
static char handle;

static const char* setting(const char* name, const char* otherwise) { return getenv(name) ? getenv(name) : otherwise; }
static int has_defect(const char* name) { return strcmp(setting("STAND_IN_DEFECT", ""), name) == 0; }

/* As on a GPU, the program cannot touch its own addresses. */
static float* view(const void* address) { return (float*)((const char*)address + kArenaBytes); }

int cuInit(unsigned flags) {
  if (has_defect("crash")) raise(SIGKILL);
  if (flags != 0 || getenv("STAND_IN_INIT")) return atoi(setting("STAND_IN_INIT", "1"));
  if (arena != NULL) return 0;
  int all[kMaxGpus];
  int count = 0;
  for (char* rest = (char*)setting("STAND_IN_GPUS", "90"); *rest;) all[count++] = (int)strtol(rest, &rest, 10);
  for (const char* index = setting("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7"); *index >= '0' && *index < '0' + count;
       index += index[1] ? 2 : 1) {
    capabilities[gpus++] = all[*index - '0'];
  }
  if (gpus == 0) return kNoDevice;
  arena = mmap(NULL, 2 * kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return mprotect(view(arena), kArenaBytes, PROT_READ | PROT_WRITE);
}

int cuDriverGetVersion(int* version) { return *version = atoi(setting("STAND_IN_VERSION", "13000")), 0; }
int cuDeviceGetCount(int* count) { return *count = gpus, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDeviceGetName(char* name, int size, int device) { return snprintf(name, size, "G%d", capabilities[device]) < 0; }
int cuDevicePrimaryCtxRetain(void** context, int device) { return *context = &handle, device != 0; }
int cuCtxSetCurrent(void* context) { return context != &handle; }
int cuCtxGetCurrent(void** context) { return *context = &handle, 0; }
int cuCtxSynchronize(void) { return 0; }
int cuMemGetInfo_v2(size_t* unused, size_t* total) { return *unused = kArenaBytes - used, *total = kArenaBytes, 0; }
int cuStreamIsCapturing(void* stream, int* status) { return (void)stream, *status = 0; }

int cuMemFree_v2(void* address) {
  static void* latest;
  if (address == latest) return kInvalidValue;
  latest = address;
  return 0;
}

int cuDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 75 ? capabilities[device] / 10 : which == 76 ? capabilities[device] % 10 : 0;
  return 0;
}

int cuMemAlloc_v2(void** address, size_t bytes) {
  if (bytes > kArenaBytes - used) return kOutOfMemory;
  *address = arena + used;
  used += (bytes + 511) / 512 * 512;
  return 0;
}

int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) { return memcpy(view(to), from, bytes), 0; }
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) { return memcpy(to, view(from), bytes), 0; }

int cuMemcpyDtoD_v2(void* to, const void* from, size_t bytes) {
  memcpy(view(to), view(from), has_defect("copies") ? bytes - 4 : bytes);
  return 0;
}

int cuModuleLoadData(void** module, const uint32_t* image) {
  *module = &handle;
  return *image != 0xBA55ED50 ? kInvalidValue : has_defect("no-code") ? kNoCode : 0;
}

int cuModuleGetFunction(void** kernel, void* module, const char* name) {
  *kernel = module;
  return strcmp(name, "multiply") == 0 ? 0 : kNotFound;
}

static void multiply(float* c, const float* a, const float* b, int side, int is_wrong) {
  memset(c, 0, sizeof(float) * side * side);
  for (int i = 0; i < side * side; ++i) {
    for (int k = 0; k < side; ++k) c[i] += a[i / side * side + k] * b[k * side + i % side];
  }
  c[side] += (float)is_wrong;
}

int cuLaunchKernel(void* kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared, void* stream,
                   void*** arguments, void* extra) {
  const int side = *(int*)arguments[3];
  if (!kernel || gx != side || bx != side || gy * gz * by * bz != 1 || shared || stream || extra) return kInvalidValue;
  multiply(view(*arguments[0]), view(*arguments[1]), view(*arguments[2]), side, has_defect("gemm"));
  return 0;
}

static int launch_host_function(void* stream, void (*function)(void*), void* argument) {
  return (void)stream, function(argument), 0;
}

static int launch_host_function_in_mode(void* stream, void (*function)(void*), void* argument, unsigned mode) {
  return mode == 1 ? launch_host_function(stream, function, argument) : kInvalidValue;
}

/* As the driver of CUDA 13.2 answers. */
int cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t flags, void* result) {
  *function = version >= 13010 ? (void*)launch_host_function_in_mode : (void*)launch_host_function;
  if (strcmp(name, "cuLaunchHostFunc") != 0 || flags > 1) *function = NULL;
  return (void)result, 0;
}

int cuGetErrorName(int status, const char** name) {
  *name = status == kNoDevice ? "CUDA_ERROR_NO_DEVICE" : NULL;
  return *name == NULL;
}

int cublasCreate_v2(void** created) { return *created = &handle, 0; }

int cublasSgemm_v2(void* cublas, int flip_a, int flip_b, int m, int n, int k, const float* alpha, void* a, int lda,
                   void* b, int ldb, const float* beta, void* c, int ldc) {
  if (!cublas || flip_a || flip_b || *alpha != 1 || *beta != 0) return kInvalidValue;
  if (n != m || k != m || lda != m || ldb != m || ldc != m) return kInvalidValue;
  multiply(view(c), view(b), view(a), m, has_defect("cublas"));
  return 0;
}
