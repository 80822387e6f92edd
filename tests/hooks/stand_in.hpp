// What the stand-in driver offers besides the driver's API.
#pragma once

#include <cuda.h>

// A CUfunction points to one. It is given the CPU's view of its one argument.
struct StandInKernel {
  const char* name;
  CUresult (*run)(float* data);
};
