// Usage: rmm_user [pool]
#include <cuda.h>

void use_resource(bool from_pool);

int main(int count, char** /*arguments*/) {
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  use_resource(false);
  use_resource(count > 1);
}
