#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/report.hpp"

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
  // The unused findings that have the same places and severity. Each is known by its number in the report.
  class Group {
   public:
    void add(size_t number, const std::string& sources);

    // Uses up the earliest finding whose sources agree with these, if there is one.
    bool take(const std::string& sources);

   private:
    std::map<size_t, std::string> by_number_;
    std::set<std::pair<std::string, size_t>> by_sources_;
  };

  std::map<std::string, std::map<Severity, Group>> unused_;  // by places
  std::map<std::string, bool> answers_;                      // by identity
};

}  // namespace gpucheck::report
