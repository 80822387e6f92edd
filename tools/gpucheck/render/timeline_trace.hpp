#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/report.hpp"

namespace gpucheck::report {

struct TimelineLabel {
  std::string kernel;  // its symbol, or empty
  Frame site;
};

struct ProcessTimeline {
  Process process;
  uint64_t start_ns = 0;  // from which its findings' seconds count
  std::string path;       // of its TimelineEvents
  std::map<uint64_t, TimelineLabel> labels;
  std::vector<Finding> findings;
};

// Hands `write` a Chrome trace piece by piece, since it can take 100 MB for each process.
void write_trace(const std::vector<ProcessTimeline>& timelines, const std::function<void(std::string_view)>& write);

}  // namespace gpucheck::report
