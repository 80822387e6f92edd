#include "triage/rule_set.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/function_name.hpp"
#include "base/terminal_text.hpp"

namespace gpucheck::report {
namespace {

enum class Subject { kernel, fault, allocation };

class Marks {
 public:
  void add(Subject subject, std::string_view text) {
    hashes_.push_back(std::hash<std::string_view>{}(text) + static_cast<size_t>(subject));
  }

  void add_if_literal(Subject subject, std::string_view pattern) {
    if (!pattern.empty() && pattern.find('*') == std::string_view::npos) add(subject, pattern);
  }

  // All that a pattern without a wildcard can be, if it matches the text or what follows a separator in it.
  void add_tails(Subject subject, std::string_view text, std::string_view separator) {
    add(subject, text);
    for (size_t at = 0; (at = text.find(separator, at)) != std::string_view::npos; ++at) {
      add(subject, text.substr(at + separator.size()));
    }
  }

  void add_function(Subject subject, const std::string& function) {
    add(subject, function);
    add_tails(subject, bare_name(function), "::");
  }

  std::vector<size_t> sorted() && {
    std::ranges::sort(hashes_);
    hashes_.erase(std::unique(hashes_.begin(), hashes_.end()), hashes_.end());
    return std::move(hashes_);
  }

 private:
  std::vector<size_t> hashes_;
};

std::vector<size_t> marks_needed_by(const Suppression& rule) {
  Marks marks;
  const auto add_pattern = [&](Subject subject, const FramePattern& pattern) {
    marks.add_if_literal(subject, pattern.function);
    marks.add_if_literal(subject, pattern.file);
    if (pattern.line) marks.add(subject, std::to_string(pattern.line));
  };
  marks.add_if_literal(Subject::kernel, rule.kernel);
  add_pattern(Subject::fault, rule.fault);
  add_pattern(Subject::allocation, rule.allocation);
  return std::move(marks).sorted();
}

std::vector<size_t> marks_of(const Finding& finding) {
  Marks marks;
  const auto add_stack = [&](Subject subject, const Stack& stack) {
    for (const Frame& frame : stack) {
      marks.add_function(subject, frame.function);
      marks.add_tails(subject, frame.file, "/");
      marks.add(subject, std::to_string(frame.line));
    }
  };
  if (finding.kernel) {
    marks.add(Subject::kernel, finding.kernel->symbol);
    marks.add_function(Subject::kernel, finding.kernel->name);
  }
  add_stack(Subject::fault, finding.stack);
  add_stack(Subject::allocation, allocation_stack(finding));
  return std::move(marks).sorted();
}

}  // namespace

void RuleSet::add(std::vector<Suppression> rules) {
  for (Suppression& rule : rules) {
    size_t node = 0;
    for (const Mark mark : marks_needed_by(rule)) {
      node = nodes_[node].children.try_emplace(mark, nodes_.size()).first->second;
      if (node == nodes_.size()) nodes_.emplace_back();
    }
    nodes_[node].rules.push_back(rules_.size());
    rules_.push_back(std::move(rule));
  }
}

const Suppression* RuleSet::first_match(const Finding& finding) const {
  if (rules_.empty()) return nullptr;
  const std::vector<Mark> marks = marks_of(finding);
  size_t first = rules_.size();
  for (std::vector<size_t> pending = {0}; !pending.empty();) {
    const Node& node = nodes_[pending.back()];
    pending.pop_back();
    for (const size_t rule : node.rules) {
      if (rule < first && rules_[rule].matches(finding)) first = rule;
    }
    for (const Mark mark : marks) {
      if (const auto child = node.children.find(mark); child != node.children.end()) pending.push_back(child->second);
    }
  }
  return first < rules_.size() ? &rules_[first] : nullptr;
}

std::string with_suppressions_for(const std::vector<Finding>& findings, std::string text, const std::string& file) {
  RuleSet rules;
  rules.add(parse_suppressions(text, file));
  for (const Finding& finding : findings) {
    if (rules.first_match(finding)) continue;
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    const std::string rule = suppression_for(finding);
    text += fmt::format("# {}\n{}\n", printable(finding.message, 200), rule);
    rules.add(parse_suppressions(rule, file));
  }
  return text;
}

}  // namespace gpucheck::report
