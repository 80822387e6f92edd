/* What people have in LD_PRELOAD already: an allocation profiler, and a GPU quota that wraps the driver and dlsym. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static size_t host_blocks;
static size_t device_blocks;

void* malloc(size_t bytes) {
  static void* (*next)(size_t);
  if (next == NULL) next = dlsym(RTLD_NEXT, "malloc");
  ++host_blocks;
  return next(bytes);
}

static int counted_alloc(void** address, size_t bytes);

#ifdef WRAPS_DLSYM
#define LOOK_UP system_dlsym
static void* system_dlsym(void* library, const char* name) {
  void* (*next)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  return next(library, name);
}

void* dlsym(void* library, const char* name) {
  return strcmp(name, "cuMemAlloc_v2") == 0 ? (void*)counted_alloc : system_dlsym(library, name);
}
#else
#define LOOK_UP dlsym
#endif

static int counted_alloc(void** address, size_t bytes) {
  int (*real)(void**, size_t) = LOOK_UP(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2");
  ++device_blocks;
  return real(address, bytes);
}

int cuMemAlloc_v2(void** address, size_t bytes) { return counted_alloc(address, bytes); }

/* The program calls this if it is there. */
void shim_reports(void) {
  printf("the shim saw %s malloc and %zu on the GPU\n", host_blocks ? "some" : "no", device_blocks);
}
