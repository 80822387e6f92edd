/* An emulated device whose memory the program cannot touch, and faults to commit on it. */
#pragma once

#include <gpucheck/gpucheck.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), _Exit(3)))

enum { kBufferBytes = 4096, kBuffers = 16, kViewOffset = kBuffers * kBufferBytes };

static int device_number;

static inline char* device_buffer(int index, const char* name) {
  static char* memory;
  if (memory == NULL) {
    memory = mmap(NULL, 2 * kViewOffset, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(memory, kViewOffset, PROT_NONE) == 0);
    device_number = gpucheck_add_device("emulated", kViewOffset);
  }
  char* buffer = memory + index * kBufferBytes;
  gpucheck_allocated(device_number, buffer, kBufferBytes, 0, NULL);
  gpucheck_name(buffer, name);
  return buffer;
}

static inline void read_unwritten(int index, const char* name) {
  const gpucheck_operand input = {device_buffer(index, name), kBufferBytes, 1, 0, GPUCHECK_READ};
  gpucheck_launch_begin(device_number, "kernel", &input, 1, NULL);
  gpucheck_launch_end();
  gpucheck_freeing(input.address, NULL);
}
