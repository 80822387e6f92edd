#pragma once

// Embeds the file at `path` as `const char name[]`. The driver loads it, so the engine needs no cudart.
#define GPUCHECK_EMBED(name, path)                                                            \
  __asm__(".pushsection .rodata\n.balign 64\n" #name ":\n.incbin \"" path "\"\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char name[]  // NOLINT
