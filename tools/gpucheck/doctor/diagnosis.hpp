#pragma once

#include "facts.hpp"
#include "result.hpp"

namespace gpucheck::doctor {

// Judges the facts, and touches nothing.
Results diagnose(const Facts& facts);

}  // namespace gpucheck::doctor
