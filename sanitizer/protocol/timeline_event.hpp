// The entries of a process's STEM.timeline, which the engine writes and the command reads.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpucheck {

enum class TimelineKind : uint16_t { unused, launch, upload, download, device_copy, wait, memory };

inline constexpr size_t kMaxTimelineEvents = 500000;  // a file of 16 MB

struct TimelineEvent {
  uint64_t start_ns;  // CLOCK_MONOTONIC
  uint64_t duration_ns;
  uint64_t bytes;  // copied, or for `memory` in use
  uint32_t thread;
  uint16_t label;     // the id of a `label` record, or 0
  TimelineKind kind;  // the first unused entry ends the timeline
};
static_assert(sizeof(TimelineEvent) == 32);

}  // namespace gpucheck
