#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/report.hpp"

namespace gpucheck::report {

// What stays the same about a finding when lines move, numbers change and the checkout is elsewhere.
struct Fingerprint {
  std::string places;   // the check, the kernel, and the functions and files of the fault and of the allocation
  std::string sources;  // the text of their lines without blanks; empty if any of it is unknown
};

Fingerprint fingerprint_of(const Finding& finding);

// The findings of an earlier report. Each excuses one finding at most, so a copy of a faulty line is new.
class Baseline {
 public:
  explicit Baseline(const std::vector<Finding>& findings);

  // `identity` is identity_of(finding). The same fault always gets the same answer.
  bool excuses(const Finding& finding, const std::string& identity);

 private:
  struct Entry {
    std::string sources;
    Severity severity;
  };

  std::multimap<std::string, Entry> unused_;  // by places
  std::map<std::string, bool> answers_;       // by identity
};

}  // namespace gpucheck::report
