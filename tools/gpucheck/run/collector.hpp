#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/report.hpp"
#include "collect/journal_reader.hpp"
#include "collect/journal_record.hpp"
#include "render/timeline_trace.hpp"
#include "symbolize/symbolizer.hpp"
#include "triage/triage.hpp"

namespace gpucheck::report {

inline constexpr const char* kAskAboutSitesFile = "ask-about-sites";

// Follows all the journals in a run's folder, and builds reports from them.
class Collector {
 public:
  using ProcessFilter = std::function<bool(const ProcessRecord&)>;

  Collector(std::filesystem::path folder, std::string host, Triage triage);

  // Reads what is new.
  void update();

  // The last update, which adds the held findings that no process recovered from.
  void finish();

  // Lets the processes that wait for their findings to be reported go on.
  void acknowledge();

  // The faults that no process had reported at the last call. Advice with a cost is only in reports.
  std::vector<Finding> take_new_findings() { return std::exchange(new_findings_, {}); }

  // Those that fail a test, also if another test had them before.
  std::vector<Finding> take_test_failures() { return std::exchange(test_failures_, {}); }

  // Grows whenever a process reports a fault for the first time.
  size_t findings_seen() const { return entries_.size(); }

  // Whether a process could not write down all that it found.
  bool lost_findings() const { return lost_findings_; }

  // The status in the process's `exit` record, once it has written one.
  std::optional<int> exit_status_of(int pid) const;

  // Hands a linked program the exit status that its findings call for.
  void deliver_verdict(int pid, int status);

  // Each process that has a journal, and how many faults it has reported.
  std::map<const ProcessRecord*, size_t> processes() const;

  // What the chosen processes have said so far, with `run` left empty.
  Report report(const ProcessFilter& is_chosen);
  std::vector<ProcessTimeline> timelines(const ProcessFilter& is_chosen);

 private:
  struct HeldFinding {
    FindingRecord record;
    bool withdrawn = false;
  };

  struct Source;

  // A symbolized finding of one process.
  struct Entry {
    const Source* source = nullptr;
    uint64_t id = 0;
    Finding finding;
    std::string identity;
    std::optional<Suppressed> hidden;
  };

  struct Source {
    explicit Source(const std::string& stem) : journal(stem) {}

    JournalReader journal;
    ProcessRecord self;
    Coverage coverage;  // without the counters
    std::optional<int> exit_status;
    bool damaged = false;
    size_t published = 0;
    size_t published_advice = 0;
    std::map<uint64_t, HeldFinding> held;  // by id
    std::map<uint64_t, Remark> labels;     // of the timeline, by id
    std::vector<Suppressed> spared;
    std::optional<UsageRecord> new_usage;  // until a report needs it symbolized into the next two
    std::optional<Residency> residency;
    std::vector<Entry> advice;
  };

  void discover_journals();
  void apply(Source& source, JournalLine& line);
  Entry judge(const Source& source, Finding symbolized);
  void publish(Source& source, FindingRecord record);
  void answer_about_site(Source& source, const Stack& addresses);
  void resolve_usage(Source& source);
  void close(Source& source);
  static void note_damage(Source& source, const std::string& reason);

  std::filesystem::path folder_;
  std::string host_;
  Triage triage_;
  Symbolizer symbolizer_;
  Coverage coverage_;                      // what belongs to no one process
  std::map<std::string, Source> sources_;  // by stem
  std::set<std::string> tallies_;          // their stems
  std::vector<Entry> entries_;             // in the order of their arrival
  std::set<std::string> identities_;       // of the faults that were handed out as new
  std::vector<Finding> new_findings_;
  std::vector<Finding> test_failures_;
  bool lost_findings_ = false;
};

}  // namespace gpucheck::report
