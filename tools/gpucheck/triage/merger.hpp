#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "base/report.hpp"

namespace gpucheck::report {

inline constexpr size_t kMaxSites = 8;       // of each activity
inline constexpr size_t kMaxHistories = 16;  // those of the processes with the most memory

// Adds up what several processes, or several saved reports, have to say.
class Merger {
 public:
  // `identity` is identity_of(finding).
  void add(const Finding& finding, const std::string& identity);
  void add(const Coverage& coverage);
  void add(const Residency& residency);
  void add(const Suppressed& suppressed);

  // Its files are moved to the first report's root, so that checkouts in different folders agree.
  void add(Report report);

  // Findings keep their order, except that those with a cost come last, costliest first.
  Report result() &&;

 private:
  struct Known {
    size_t index = 0;  // in the report
    std::set<Process::Key> processes;
  };

  void add_run(const Run& run);

  Report report_;
  bool has_run_ = false;
  std::unordered_map<std::string, Known> findings_;
  std::map<std::tuple<std::string, std::string, uint64_t>, size_t> rules_;
  std::array<std::map<std::string, Site>, kActivities.size()> sites_;  // by place
};

// Sets the counters of distinct findings, which cannot be summed.
void count_findings(Report& report);

}  // namespace gpucheck::report
