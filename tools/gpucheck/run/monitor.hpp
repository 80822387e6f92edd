#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "run/collector.hpp"
#include "run/console.hpp"
#include "run/notebook_link.hpp"
#include "run/outputs.hpp"

namespace gpucheck::command {

// Reports on a run while it lasts: saves and prints each finding as it arrives, and then the summary.
class Monitor {
 public:
  // Saves empty reports, so that a bad path throws Failure before the program starts.
  // `own_pid` stands for %p if no process makes a GPU call.
  Monitor(const std::filesystem::path& folder, std::vector<std::string> command, report::Triage triage, int own_pid,
          const Console& console);

  // Reports until `outcome` returns one. It is asked after each update, and at once when `wake_fd` is readable.
  // Returns the exit status that the findings call for.
  int watch(int wake_fd, const std::function<std::optional<report::Outcome>()>& outcome);

  report::Collector& collector() { return collector_; }
  report::Outcome outcome() const { return run_.outcome; }

 private:
  using Clock = std::chrono::steady_clock;

  void sleep_until_news(int wake_fd) const;
  report::Report whole_report();
  void save_if_due();
  void save(Outputs::Occasion occasion);
  void print_new_findings();
  void hand_over_test_failures();
  int conclude();

  const Console& console_;
  Options options_;
  report::Run run_;
  report::Collector collector_;
  Outputs outputs_;
  report::Descriptor folder_events_;
  NotebookLink notebook_;
  std::filesystem::path test_findings_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point saved_at_ = started_;
  Clock::time_point counts_saved_at_ = started_;
  size_t saved_findings_ = 0;
  std::vector<std::string> save_errors_;  // of the latest attempt
};

}  // namespace gpucheck::command
