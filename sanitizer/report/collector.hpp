#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/journal_reader.hpp"
#include "report/report.hpp"
#include "report/symbolizer.hpp"

namespace gpucheck::report {

// Builds one report from all the journals in a run's folder.
class Collector {
 public:
  Collector(std::filesystem::path folder, Run run);

  // Reads what is new, and brings counts and coverage up to date. New findings go to the end of the report's list.
  void update();

  // The last update, which adds the held findings that no process recovered from.
  void finish(Outcome outcome);

  // Lets the processes that wait for their findings to be reported go on.
  void acknowledge();

  // The status in the process's `exit` record, once it has written one.
  std::optional<int> exit_status_of(int pid) const;

  // Hands a linked program the exit status that its findings call for.
  void deliver_verdict(int pid, int status);

  Report& report() { return report_; }

 private:
  struct HeldFinding {
    FindingRecord record;
    bool withdrawn = false;
  };

  struct Source {
    explicit Source(const std::string& stem) : journal(stem) {}

    JournalReader journal;
    Process process;
    std::optional<int> exit_status;
    bool damaged = false;
    std::map<uint64_t, HeldFinding> held;  // by id
    std::map<uint64_t, size_t> published;  // from id to index in the report
  };

  void discover_journals();
  void apply(Source& source, Record& record);
  void publish(Source& source, FindingRecord record);
  void note_damage(Source& source, const std::string& reason);
  void recount();

  std::filesystem::path folder_;
  Report report_;
  Symbolizer symbolizer_;
  std::map<std::string, Source> sources_;     // by stem
  std::map<std::string, size_t> identities_;  // to index in the report
};

}  // namespace gpucheck::report
