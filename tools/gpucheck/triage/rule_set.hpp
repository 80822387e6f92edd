#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/report.hpp"
#include "triage/suppressions.hpp"

namespace gpucheck::report {

// Suppressions in their order, indexed so that a finding is tried only against the few that could match it.
//
// Each condition without a wildcard is a mark that a finding must have, such as a line's number. A rule is kept at the
// end of the path that its marks spell in a tree, and a look-up follows only the marks that the finding has.
class RuleSet {
 public:
  void add(std::vector<Suppression> rules);

  // Null if none matches.
  const Suppression* first_match(const Finding& finding) const;

  const std::vector<Suppression>& all() const { return rules_; }

 private:
  using Mark = size_t;  // a hash: a collision only adds a rule to try

  struct Node {
    std::map<Mark, size_t> children;  // places in nodes_
    std::vector<size_t> rules;        // places in rules_, ascending
  };

  std::vector<Suppression> rules_;
  std::vector<Node> nodes_ = std::vector<Node>(1);
};

// The text of a suppression file, with a rule added for each finding that it does not hide yet. Throws InputError.
std::string with_suppressions_for(const std::vector<Finding>& findings, std::string text, const std::string& file);

}  // namespace gpucheck::report
