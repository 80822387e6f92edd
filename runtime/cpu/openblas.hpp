// The CPU device's matrix products.
#pragma once

#include "core/backend.hpp"

namespace gpucheck::detail {

// At a lower precision it rounds copies of the factors, which shows the effect on results and saves no time.
void multiply_on_cpu(const Product& product);

}  // namespace gpucheck::detail
