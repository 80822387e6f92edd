#pragma once

#include "engine/events/inside.hpp"
#include "engine/policy/launch_step.hpp"

namespace gpucheck {

// The instructions that ran from one shared array into its neighbour. Nothing says which array an instruction is meant
// for, so these are the ones that touched both sides of a border at one time, and not the far ends of both.
std::vector<InsideFault> array_crossings(const Trace& trace, const InsideWatch& watch, const InsideResult& result);

}  // namespace gpucheck
