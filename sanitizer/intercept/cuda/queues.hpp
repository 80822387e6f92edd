// The CUDA side as the C API sees it, with no CUDA header.
#pragma once

#include "engine/probes/backend.hpp"

namespace gpucheck::cuda {

// Empty if the stream is being captured. A null stream is the legacy default stream, and it is `otherwise`'s if this
// thread has no context yet.
Queue queue_for(void* stream, Backend* otherwise = nullptr);

}  // namespace gpucheck::cuda
