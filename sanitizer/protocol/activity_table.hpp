// The rows of the residency summary, shared by the engine and the command.
#pragma once

#include <array>
#include <string_view>

namespace gpucheck {

enum class Activity {
  launches,
  pageable_uploads,
  pinned_uploads,
  pageable_downloads,
  pinned_downloads,
  device_copies,
  waits,
  peak_memory,
};

// What an activity's sites are ranked by.
enum class Measure { calls, bytes, seconds };

struct ActivityInfo {
  Activity activity;
  std::string_view key;  // in the journal and in the JSON report
  std::string_view title;
  std::string_view one;  // what its `calls` count
  std::string_view many;
  Measure measure;
};

inline constexpr auto kActivities = std::to_array<ActivityInfo>({
    {Activity::launches, "launches", "kernels", "launch", "launches", Measure::calls},
    {Activity::pageable_uploads, "pageable_uploads", "up, pageable", "copy", "copies", Measure::bytes},
    {Activity::pinned_uploads, "pinned_uploads", "up, pinned", "copy", "copies", Measure::bytes},
    {Activity::pageable_downloads, "pageable_downloads", "down, pageable", "copy", "copies", Measure::bytes},
    {Activity::pinned_downloads, "pinned_downloads", "down, pinned", "copy", "copies", Measure::bytes},
    {Activity::device_copies, "device_copies", "on the device", "copy", "copies", Measure::bytes},
    {Activity::waits, "waits", "waiting", "wait", "waits", Measure::seconds},
    {Activity::peak_memory, "peak_memory", "peak memory", "buffer", "buffers", Measure::bytes},
});

}  // namespace gpucheck
