// Where a process's data lived and moved, and the advice that follows: the `usage` record of docs/journal.md.
#pragma once

#include <array>
#include <vector>

#include "engine/findings/finding.hpp"
#include "engine/probes/backend.hpp"
#include "protocol/activity_table.hpp"

namespace gpucheck {

constexpr bool is_upload(Activity kind) {
  return kind == Activity::pageable_uploads || kind == Activity::pinned_uploads;
}
constexpr bool is_download(Activity kind) {
  return kind == Activity::pageable_downloads || kind == Activity::pinned_downloads;
}

struct Cost {
  uint64_t calls = 0;
  uint64_t bytes = 0;
  Seconds time{0};

  Cost& operator+=(const Cost& more) {
    calls += more.calls;
    bytes += more.bytes;
    time += more.time;
    return *this;
  }
};

struct Advice {
  Finding finding;
  Cost cost;
};

// The run in equal steps, which double in length whenever there are too many.
struct History {
  static constexpr size_t kMaxPoints = 256;  // enough for a chart

  struct Point {
    uint64_t memory = 0;
    uint64_t uploaded = 0;
    uint64_t downloaded = 0;
  };

  Seconds step{1e-3};
  std::vector<Point> points;
};

struct Usage {
  struct Group {
    Cost total;
    std::vector<std::pair<const Stack*, Cost>> sites;  // the costliest, in order
  };

  Seconds time{0};
  std::array<Group, kActivities.size()> groups;
  History history;
  std::vector<Advice> advice;

  Group& operator[](Activity kind) { return groups[static_cast<size_t>(kind)]; }
};

}  // namespace gpucheck
