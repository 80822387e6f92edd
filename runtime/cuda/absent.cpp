// Stands in for the CUDA backend in a build without the toolkit.
#include "core/backend.hpp"

namespace gpucheck::detail {

const CudaCensus& cuda_census() {
  static const CudaCensus census{0, "this program was built without the CUDA toolkit"};
  return census;
}

Backend& cuda_backend(int /*index*/) { throw Error(cuda_census().why_none); }

}  // namespace gpucheck::detail
