#pragma once

#include <vector>

#include "engine/events/failure.hpp"
#include "engine/policy/launch_step.hpp"

namespace gpucheck {

inline bool was_written(const TraceRegion& region) { return (region.flags & TraceRegion::kWritten) != 0; }

// Tells the hits of a trace that are faults from those that are not. One for each kind that a kernel has in a buffer.
std::vector<TracedAccess> faults_in(const Trace& trace, const TraceResult& result, LaunchEnd end, Model& model,
                                    const Tags& tags);

}  // namespace gpucheck
