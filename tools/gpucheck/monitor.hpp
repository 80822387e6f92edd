#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "console.hpp"
#include "notebook_link.hpp"
#include "report/collector.hpp"
#include "report/descriptor.hpp"
#include "report_file.hpp"

namespace gpucheck::command {

// Reports on a run while it lasts: saves and prints each finding as it arrives, and then the summary.
class Monitor {
 public:
  // Saves an empty report, so that a bad path throws Failure before the program starts.
  Monitor(const std::filesystem::path& folder, std::vector<std::string> command, const Options& options,
          const Console& console);

  // Reports until `outcome` returns one. It is asked after each update, and at once when `wake_fd` is readable.
  // Returns the exit status that the findings call for.
  int watch(int wake_fd, const std::function<std::optional<report::Outcome>()>& outcome);

  report::Collector& collector() { return collector_; }

 private:
  using Clock = std::chrono::steady_clock;

  void sleep_until_news(int wake_fd) const;
  bool is_save_due() const;
  void save(bool is_final);
  void print_new_findings();
  int findings_status() const;

  const Console& console_;
  report::Collector collector_;
  const report::Report& report_ = collector_.report();
  std::optional<ReportFile> file_;
  report::Descriptor folder_events_;
  NotebookLink notebook_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point saved_at_ = started_;
  size_t saved_findings_ = 0;
  size_t printed_findings_ = 0;
  bool save_failed_ = false;
};

}  // namespace gpucheck::command
