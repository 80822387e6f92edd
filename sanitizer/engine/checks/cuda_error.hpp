#pragma once

#include <string>

#include "engine/findings/finding.hpp"

namespace gpucheck {

struct Failure {
  enum class Kind {
    allocation,
    launch,
    transfer,
    bad_transfer,  // refused by cudart for its direction, its pitch or its bounds
    device,        // a kernel faulted, and the context is lost
  };

  Kind kind;
  std::string call;
  std::string error;   // its name and its description
  std::string detail;  // the arguments that matter
  std::string kernel;
  int status = 0;                   // a CUresult or a cudaError_t
  const Backend* device = nullptr;  // that is out of memory
};

Finding cuda_error(const Failure& failure, const Stack* stack);

}  // namespace gpucheck
