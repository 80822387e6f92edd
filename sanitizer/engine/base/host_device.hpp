#pragma once

#ifdef __CUDACC__
#define GPUCHECK_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define GPUCHECK_HOST_DEVICE inline
#endif
