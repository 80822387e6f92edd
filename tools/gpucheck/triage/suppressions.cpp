#include "triage/suppressions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "base/frame_role.hpp"
#include "base/function_name.hpp"
#include "base/input_file.hpp"

namespace gpucheck::report {
namespace {

constexpr std::string_view kTypographicMarks[] = {"\xC2\xA0", "\xE2\x80\x98", "\xE2\x80\x9C"};
constexpr std::string_view kConditions = "function=, kernel=, file=, library= or the word allocated";

// Only * is special: C++ names are full of brackets.
bool matches_wildcards(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  for (pattern.remove_prefix(star + 1); (star = pattern.find('*')) != std::string_view::npos;) {
    const size_t found = text.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
  }
  return text.ends_with(pattern);
}

// The whole text, or what follows any separator in it.
bool matches_tail(const std::string& pattern, std::string_view text, std::string_view separator) {
  return matches_wildcards(pattern, text) || matches_wildcards(fmt::format("*{}{}", separator, pattern), text);
}

bool matches_function(const std::string& pattern, const std::string& function) {
  return matches_wildcards(pattern, function) || matches_tail(pattern, bare_name(function), "::");
}

// A binary, with or without its version, or an installed Python package.
bool matches_library(const std::string& pattern, const Frame& frame) {
  const std::string in_package = "*-packages/" + pattern + "/*";
  return matches_wildcards(in_package, frame.file) || matches_wildcards(in_package, frame.module) ||
         (!frame.device && !frame.module.empty() &&
          (matches_tail(pattern, frame.module, "/") ||
           matches_wildcards(pattern + ".*", frame.module.substr(frame.module.rfind('/') + 1))));
}

struct BadRule : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Takes the words off a line, and leaves it with its text up to any comment.
std::vector<std::string> take_words(std::string_view& line) {
  std::vector<std::string> words;
  size_t end = 0;
  for (size_t i = 0; (i = line.find_first_not_of(" \t", i)) != std::string_view::npos && line[i] != '#'; end = i) {
    std::string& word = words.emplace_back();
    for (; i < line.size() && line[i] != ' ' && line[i] != '\t'; ++i) {
      if (line[i] != '"' && line[i] != '\'') {
        word += line[i];
        continue;
      }
      const size_t closing = line.find(line[i], i + 1);
      if (closing == std::string_view::npos) throw BadRule(fmt::format("the quote {} is never closed", line[i]));
      word += line.substr(i + 1, closing - i - 1);
      i = closing;
    }
  }
  line = line.substr(0, end);
  line.remove_prefix(std::min(end, line.find_first_not_of(" \t")));
  return words;
}

std::bitset<kChecks.size()> checks_matching(const std::string& pattern) {
  if (pattern.starts_with('<')) {
    throw BadRule("this is XML, as Compute Sanitizer uses; write gpucheck's rules with --gen-suppressions");
  }
  if (pattern.find('=') != std::string::npos) {
    throw BadRule(fmt::format("a rule starts with a check, or * for any, as in '* {}'", pattern));
  }
  std::bitset<kChecks.size()> checks;
  std::string known;
  for (const CheckInfo& row : kChecks) {
    checks[static_cast<size_t>(row.check())] = matches_wildcards(pattern, row.name);
    known += fmt::format("{}, ", row.name);
  }
  if (checks.none()) throw BadRule(fmt::format("unknown check '{}'; write {}or *", pattern, known));
  return checks;
}

void split_off_line(FramePattern& pattern) {
  const size_t colon = pattern.file.rfind(':');
  if (colon == std::string::npos || colon == 0) return;
  uint32_t line = 0;
  const char* const end = pattern.file.data() + pattern.file.size();
  const auto [stop, error] = std::from_chars(pattern.file.data() + colon + 1, end, line);
  if (error != std::errc{} || stop != end) return;
  if (line == 0) throw BadRule("lines are counted from 1");
  pattern.line = line;
  pattern.file.resize(colon);
}

Suppression parse_rule(const std::vector<std::string>& words) {
  Suppression rule{.checks = checks_matching(words.front())};
  FramePattern* frame = &rule.fault;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "allocated") {
      frame = &rule.allocation;
      continue;
    }
    const size_t equals = word.find('=');
    const std::string key = word.substr(0, equals);
    std::string* value = key == "function"  ? &frame->function
                         : key == "file"    ? &frame->file
                         : key == "library" ? &frame->library
                         : key == "kernel"  ? &rule.kernel
                                            : nullptr;
    if (!value) throw BadRule(fmt::format("expected {}, not '{}'", kConditions, word));
    if (equals == std::string::npos || equals + 1 == word.size()) {
      throw BadRule(fmt::format("{0} needs a value, with no space, as in {0}=NAME", key));
    }
    if (!value->empty()) throw BadRule(fmt::format("{}= is given twice; write a rule for each", key));
    *value = word.substr(equals + 1);
  }
  if (frame == &rule.allocation && frame->empty())
    throw BadRule("allocated needs function=, file= or library= after it");
  if (rule.checks.all() && words.size() == 1) throw BadRule("this rule would hide everything; add a condition");
  for (FramePattern* pattern : {&rule.fault, &rule.allocation}) {
    if (pattern->file.starts_with("./")) pattern->file.erase(0, 2);
    split_off_line(*pattern);
  }
  return rule;
}

std::string condition(std::string_view key, std::string value) {
  if (value.empty()) return "";
  std::ranges::replace_if(
      value, [](unsigned char c) { return c < ' ' || c == '"' || c == 0x7F; }, '*');
  for (const std::string_view mark : kTypographicMarks) {
    for (size_t at = 0; (at = value.find(mark, at)) != std::string::npos;) value.replace(at, mark.size(), "*");
  }
  const bool needs_quotes = value.find_first_of(" '") != std::string::npos;
  return fmt::format(" {0}={1}{2}{1}", key, needs_quotes ? "\"" : "", value);
}

std::string conditions_for(const Stack& stack) {
  const Frame* frame = main_frame(stack);
  if (!frame) return "";
  const auto base_name = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
  const std::string function = condition("function", bare_name(frame->function));
  if (frame->line && !base_name(frame->file).empty()) {
    return function + condition("file", fmt::format("{}:{}", base_name(frame->file), frame->line));
  }
  return function + (frame->device ? "" : condition("library", base_name(frame->module)));
}

}  // namespace

const Stack& allocation_stack(const Finding& finding) {
  return finding.check == "leak"_check ? finding.stack : finding[Related::allocated];
}

bool FramePattern::matches_in(const Stack& stack) const {
  return empty() || std::ranges::any_of(stack, [&](const Frame& frame) {
           return (line == 0 || line == frame.line) &&
                  (file.empty() || (!frame.file.empty() && matches_tail(file, frame.file, "/"))) &&
                  (library.empty() || matches_library(library, frame)) &&
                  (function.empty() || (!frame.function.empty() && matches_function(function, frame.function)));
         });
}

bool Suppression::matches(const Finding& finding) const {
  if (!checks[static_cast<size_t>(finding.check)]) return false;
  const bool kernel_matches = kernel.empty() || (finding.kernel && (matches_wildcards(kernel, finding.kernel->symbol) ||
                                                                    matches_function(kernel, finding.kernel->name)));
  return kernel_matches && fault.matches_in(finding.stack) && allocation.matches_in(allocation_stack(finding));
}

bool Suppression::spares_sites() const {
  return checks[static_cast<size_t>("uninit-read"_check)] && checks[static_cast<size_t>("uninit-download"_check)] &&
         kernel.empty() && fault.empty() && !allocation.empty();
}

std::vector<Suppression> parse_suppressions(std::string_view bytes, const std::string& file) {
  std::vector<Suppression> rules;
  std::string_view text = plain_text(bytes, file);
  for (size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
    try {
      const std::vector<std::string> words = take_words(line);
      if (words.empty()) continue;
      // A word processor's quotes or spaces would leave a rule that silently matches nothing.
      for (const std::string_view mark : kTypographicMarks) {
        if (line.find(mark) != std::string_view::npos)
          throw BadRule("use plain quotes and spaces, not typographic ones");
      }
      rules.emplace_back(parse_rule(words)).origin = {std::string(line), file, number};
    } catch (const BadRule& error) {
      throw InputError(file, number, error.what());
    }
  }
  return rules;
}

std::string suppression_for(const Finding& finding) {
  std::string rule(info(finding.check).name);
  if (finding.kernel) rule += condition("kernel", bare_name(finding.kernel->name));
  rule += conditions_for(finding.stack);
  const std::string allocation = finding.check == "leak"_check ? "" : conditions_for(finding[Related::allocated]);
  return allocation.empty() ? rule : rule + " allocated" + allocation;
}

}  // namespace gpucheck::report
