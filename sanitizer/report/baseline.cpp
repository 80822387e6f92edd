#include "report/baseline.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/frame_role.hpp"
#include "report/function_name.hpp"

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
  for (const Finding& finding : findings) {
    Fingerprint print = fingerprint_of(finding);
    unused_.emplace(std::move(print.places), Entry{std::move(print.sources), finding.severity});
  }
}

bool Baseline::excuses(const Finding& finding, const std::string& identity) {
  const auto [answer, is_new] = answers_.try_emplace(identity, false);
  if (!is_new) return answer->second;
  const Fingerprint print = fingerprint_of(finding);
  const auto [first, end] = unused_.equal_range(print.places);
  auto best = end;
  for (auto entry = first; entry != end; ++entry) {
    const auto& [sources, severity] = entry->second;
    const bool same_lines = sources == print.sources || sources.empty() || print.sources.empty();
    if (same_lines && severity >= finding.severity && (best == end || severity < best->second.severity)) best = entry;
  }
  answer->second = best != end;
  if (answer->second) unused_.erase(best);
  return answer->second;
}

}  // namespace gpucheck::report
