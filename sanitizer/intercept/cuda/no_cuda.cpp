// A build without the toolkit has no hooks into the driver, and so no CUDA queues.
#include "intercept/cuda/queues.hpp"

namespace gpucheck::cuda {

Queue queue_for(void* /*stream*/, Backend* /*otherwise*/) { return {}; }

}  // namespace gpucheck::cuda
