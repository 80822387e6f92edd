#include "backend/cuda/patch_api.hpp"

namespace gpucheck::cuda {

PatchApi* load_patch_api(const Options& /*options*/, std::string& reason) {
  reason = "gpucheck was built without the header of NVIDIA's Sanitizer API; run `make deps` and build it again";
  return nullptr;
}

}  // namespace gpucheck::cuda
