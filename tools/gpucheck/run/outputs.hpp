#pragma once

#include <map>
#include <string>
#include <vector>

#include "run/collector.hpp"
#include "run/output_paths.hpp"
#include "run/report_file.hpp"

namespace gpucheck::command {

// The reports that the options ask for. Processes whose paths come out the same share a report.
class Outputs {
 public:
  enum class Occasion { new_findings, new_counts, end };

  // `own_pid` stands for %p if no process makes a GPU call. Throws Failure for a path that cannot be written.
  Outputs(const Options& options, int own_pid, const Console& console);

  // Both try every file, and return why those that failed did.
  std::vector<std::string> save(report::Collector& collector, const report::Run& run, Occasion occasion);
  std::vector<std::string> save(const report::Report& merged);

 private:
  using Processes = std::map<const report::ProcessRecord*, size_t>;  // to how many findings each has

  struct Wanted {
    Output output;
    std::string pattern;
  };

  std::map<std::string, Processes> group_by_path(const std::string& pattern, const report::Collector& collector,
                                                 Occasion occasion) const;
  const ReportFile& file_at(const std::string& pattern, const std::string& path);
  void write(const Wanted& wanted, const std::string& path, const report::Report& report,
             const std::vector<report::ProcessTimeline>& timelines, bool is_final, std::vector<std::string>& errors);

  const Console& console_;
  int own_pid_;
  std::vector<Wanted> wanted_;
  std::map<std::string, ReportFile> files_;      // by path
  std::map<std::string, Processes> last_saved_;  // by path
};

}  // namespace gpucheck::command
