#pragma once

#include "machine.hpp"
#include "result.hpp"

namespace gpucheck::doctor {

// Computes on the first GPU, and plants faults there. Without a GPU, it plants one on an emulated device.
Results run_self_test(const Installation& installation, const Facts& facts);

}  // namespace gpucheck::doctor
