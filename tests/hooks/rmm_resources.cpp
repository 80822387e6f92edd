// Memory resources with the names and the layering of RMM's: one that asks the driver for each buffer, and a pool on
// top of it. Without WITH_POOL, the template is never instantiated.
#include <cuda.h>

namespace rmm::mr {

struct cuda_memory_resource {
  CUdeviceptr allocate(size_t bytes) {
    CUdeviceptr address = 0;
    cuMemAlloc(&address, bytes);
    return address;
  }
};

template <class Upstream>
struct pool_memory_resource {
  CUdeviceptr try_to_expand(size_t bytes) { return Upstream().allocate(bytes); }
};

}  // namespace rmm::mr

void use_resource([[maybe_unused]] bool from_pool) {
  using namespace rmm::mr;
#ifdef WITH_POOL
  if (from_pool) return void(cuMemFree(pool_memory_resource<cuda_memory_resource>().try_to_expand(1 << 20)));
#endif
  cuMemFree(cuda_memory_resource().allocate(1 << 20));
}
