#include "triage/baseline.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/frame_role.hpp"
#include "base/function_name.hpp"

namespace gpucheck::report {
namespace {

// The user's innermost frame on the device, and that on the host.
std::vector<const Frame*> anchors_in(const Stack& stack) {
  std::vector<const Frame*> anchors;
  for (const Frame* frame : user_frames(stack)) {
    if (anchors.empty() || anchors.back()->device != frame->device) anchors.push_back(frame);
  }
  return anchors;
}

}  // namespace

Fingerprint fingerprint_of(const Finding& finding) {
  Fingerprint print{
      fmt::format("{} {}", info(finding.check).name, finding.kernel ? bare_name(finding.kernel->name) : "")};
  bool has_all_sources = true;
  for (const Stack* stack : {&finding.stack, &finding[Related::allocated]}) {
    print.places += ';';
    for (const Frame* frame : anchors_in(*stack)) {
      const std::string& path = frame->file.empty() ? frame->module : frame->file;
      // Debug information may or may not qualify a name, depending on whether the function was inlined.
      const std::string function = bare_name(frame->function);
      print.places += fmt::format(" {}@{}", function.substr(function.rfind(':') + 1), path.substr(path.rfind('/') + 1));
      print.sources += frame->source + '\n';
      has_all_sources = has_all_sources && (!frame->source.empty() || !frame->line);
    }
  }
  std::erase(print.sources, ' ');
  if (!has_all_sources) print.sources.clear();
  return print;
}

Baseline::Baseline(const std::vector<Finding>& findings) {
  for (size_t number = 0; number < findings.size(); ++number) {
    const Fingerprint print = fingerprint_of(findings[number]);
    unused_[print.places][findings[number].severity].add(number, print.sources);
  }
}

bool Baseline::excuses(const Finding& finding, const std::string& identity) {
  const auto [answer, is_new] = answers_.try_emplace(identity, false);
  if (!is_new) return answer->second;
  const Fingerprint print = fingerprint_of(finding);
  // The mildest comes first, which keeps an error for a finding that needs one.
  for (auto& [severity, group] : unused_[print.places]) {
    if (severity >= finding.severity && group.take(print.sources)) return answer->second = true;
  }
  return false;
}

void Baseline::Group::add(size_t number, const std::string& sources) {
  by_number_.emplace(number, sources);
  by_sources_.emplace(sources, number);
}

bool Baseline::Group::take(const std::string& sources) {
  const auto earliest_with = [&](const std::string& text) {
    const auto found = by_sources_.lower_bound({text, 0});
    return found != by_sources_.end() && found->first == text ? found->second : SIZE_MAX;
  };
  // Sources that are unknown, on either side, agree with any.
  const auto taken =
      sources.empty() ? by_number_.begin() : by_number_.find(std::min(earliest_with(sources), earliest_with("")));
  if (taken == by_number_.end()) return false;
  by_sources_.erase({taken->second, taken->first});
  by_number_.erase(taken);
  return true;
}

}  // namespace gpucheck::report
