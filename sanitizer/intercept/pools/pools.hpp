// Which framework's pool an allocation is for.
#pragma once

#include "engine/policy/watches.hpp"

namespace gpucheck::python {

// Call it before each allocation from the driver. It starts to watch the pool's blocks, or says that it cannot.
void look_into_pool(Watches& watches, const Stack& stack);

}  // namespace gpucheck::python
