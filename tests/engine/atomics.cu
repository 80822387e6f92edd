// Compiled for each architecture, so that the tests can hold the engine's reading of machine code to the compiler's.
extern "C" {

__global__ void blind(int* cell) { atomicExch(cell + threadIdx.x, 1); }
__global__ void blind_wide(unsigned long long* cell) { atomicExch_system(cell, 1); }
__global__ void blind_generic(int** cell) { asm volatile("{.reg .b32 old; atom.exch.b32 old, [%0], 1;}" ::"l"(*cell)); }

__global__ void keeps_old_value(int* cells) { cells[1] = atomicExch(cells, 1); }

__global__ void others(int* cells, float* sum) {
  atomicAdd(sum + threadIdx.x, 1);
  sum[64] = atomicAdd(sum + threadIdx.x + 32, 1);
  atomicCAS(cells, 0, 1);
  atomicMin(cells + threadIdx.x, 1);
}
}
