// The CUDA side as the C API sees it, with no CUDA header.
#pragma once

#include "core/backend.hpp"

namespace gpucheck::cuda {

// Empty if there is no context, or the stream is being captured. A null stream is the legacy default stream.
Queue queue_for(void* stream);

}  // namespace gpucheck::cuda
