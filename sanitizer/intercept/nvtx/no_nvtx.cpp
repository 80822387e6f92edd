#include "intercept/nvtx/injection.hpp"

namespace gpucheck::nvtx {

std::optional<std::string> take_over(Engine& /*engine*/) {
  return "NVTX ranges were not seen, since gpucheck was built without NVTX.";
}

}  // namespace gpucheck::nvtx
