#include "triage/launch_sites.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/frame_role.hpp"
#include "triage/finding_identity.hpp"
#include "triage/merger.hpp"

namespace gpucheck::report {
namespace {

using Frames = std::vector<const Frame*>;

Finding folded_from(std::vector<Finding> sites) {
  if (sites.size() == 1) return std::move(sites.front());
  Finding whole = sites.front();
  whole.count = 0;
  whole.processes.clear();
  std::set<Process::Key> seen;
  for (const Finding& site : sites) {
    whole.count += site.count;
    for (const Process& process : site.processes) {
      if (seen.insert(process.key()).second) whole.processes.push_back(process);
    }
  }
  whole.launch_sites = std::move(sites);
  return whole;
}

// For a graph, those that added the kernel come before those that launched the graph.
Frames launching_frames(const Finding& finding) {
  Frames frames = user_frames(finding[Related::captured]);
  for (const Frame* frame : user_frames(finding.stack)) {
    if (!frame->device) frames.push_back(frame);
  }
  return frames;
}

std::pair<std::string_view, uint64_t> position_of(const Frame* frame) {
  if (frame->line) return {frame->file, frame->line};
  return {frame->module, frame->offset};
}

}  // namespace

void fold_launch_sites(Report& report) {
  std::vector<std::vector<Finding>> groups;
  std::map<std::pair<std::string, bool>, size_t> group_by_identity;
  for (Finding& finding : report.findings) {
    size_t group = groups.size();
    if (const std::optional<std::string> identity = identity_across_launches(finding)) {
      group = group_by_identity.try_emplace({*identity, finding.in_baseline}, group).first->second;
    }
    if (group == groups.size()) groups.emplace_back();
    groups[group].push_back(std::move(finding));
  }
  report.findings.clear();
  for (std::vector<Finding>& group : groups) report.findings.push_back(folded_from(std::move(group)));
  count_findings(report);
}

std::vector<Finding> unfolded(std::vector<Finding> findings) {
  std::vector<Finding> all;
  for (Finding& finding : findings) {
    std::ranges::move(finding.launch_sites, std::back_inserter(all));
    if (finding.launch_sites.empty()) all.push_back(std::move(finding));
  }
  return all;
}

std::vector<const Frame*> launch_places(const Finding& folded) {
  std::vector<Frames> paths;
  size_t shared = SIZE_MAX;  // innermost frames that all have, such as a wrapper's
  for (const Finding& site : folded.launch_sites) {
    const Frames& path = paths.emplace_back(launching_frames(site));
    const auto fork = std::ranges::mismatch(path, paths.front(), {}, position_of, position_of).in1;
    shared = std::min(shared, static_cast<size_t>(fork - path.begin()));
  }
  Frames places;
  std::set<std::pair<std::string_view, uint64_t>> seen;
  for (const Frames& path : paths) {
    if (path.empty()) continue;
    const Frame* place = path[std::min(shared, path.size() - 1)];
    if (seen.insert(position_of(place)).second) places.push_back(place);
  }
  return places;
}

}  // namespace gpucheck::report
