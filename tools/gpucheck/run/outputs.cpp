#include "run/outputs.hpp"

#include <filesystem>

#include "base/failure.hpp"
#include "base/input_file.hpp"
#include "render/html_report.hpp"
#include "render/json_report.hpp"
#include "render/sarif_report.hpp"
#include "triage/launch_sites.hpp"
#include "triage/rule_set.hpp"

namespace gpucheck::command {
namespace {

// These are not rewritten as findings arrive: a timeline is too large, and rules are only added.
bool is_written_once(Output output) { return output == Output::timeline || output == Output::suppressions; }

std::string rules_added_to(const std::string& path, const std::vector<report::Finding>& findings) {
  std::error_code ignored;
  const bool has_rules = !is_stream(path) && std::filesystem::exists(path, ignored);
  return report::with_suppressions_for(findings, has_rules ? report::read_input(path, "suppressions") : "", path);
}

}  // namespace

Outputs::Outputs(const Options& options, int own_pid, const Console& console) : console_(console), own_pid_(own_pid) {
  for (const auto& [output, field] : kOutputs) {
    const std::string& pattern = options.*field;
    if (pattern.empty() || output == Output::log) continue;
    wanted_.push_back({output, pattern});
    if (!is_known_in_advance(pattern)) {
      require_writable_folder(fixed_folder(pattern), pattern);
      continue;
    }
    const std::string path = expand_path(pattern, own_pid_);
    file_at(pattern, path);
    if (output == Output::suppressions) rules_added_to(path, {});  // Any other kind of file is refused now.
  }
}

std::vector<std::string> Outputs::save(report::Collector& collector, const report::Run& run, Occasion occasion) {
  std::vector<std::string> errors;
  for (const Wanted& wanted : wanted_) {
    if (is_written_once(wanted.output) && occasion != Occasion::end) continue;
    for (const auto& group : group_by_path(wanted.pattern, collector, occasion)) {
      const auto& [path, processes] = group;
      if (std::exchange(last_saved_[path], processes) == processes && occasion == Occasion::new_findings) continue;
      const auto is_member = [&](const report::ProcessRecord& process) { return group.second.contains(&process); };
      report::Report report = collector.report(is_member);
      report.run = run;
      write(wanted, path, report,
            wanted.output == Output::timeline ? collector.timelines(is_member) : std::vector<report::ProcessTimeline>{},
            occasion == Occasion::end, errors);
    }
  }
  return errors;
}

std::vector<std::string> Outputs::save(const report::Report& merged) {
  std::vector<std::string> errors;
  for (const Wanted& wanted : wanted_) {
    write(wanted, expand_path(wanted.pattern, own_pid_), merged, {}, /*is_final=*/true, errors);
  }
  return errors;
}

std::map<std::string, Outputs::Processes> Outputs::group_by_path(const std::string& pattern,
                                                                 const report::Collector& collector,
                                                                 Occasion occasion) const {
  std::map<std::string, Processes> groups;
  for (const auto& [process, findings] : collector.processes()) {
    if (process->process.pid == 0 && occasion != Occasion::end) continue;  // It has yet to say who it is.
    groups[expand_path(pattern, process->process.pid, process->environment)][process] = findings;
  }
  if (is_known_in_advance(pattern) || (groups.empty() && occasion == Occasion::end)) {
    groups.try_emplace(expand_path(pattern, own_pid_));
  }
  return groups;
}

const ReportFile& Outputs::file_at(const std::string& pattern, const std::string& path) {
  if (!files_.contains(path)) make_varying_folders(pattern, path);
  return files_.try_emplace(path, path, console_).first->second;
}

void Outputs::write(const Wanted& wanted, const std::string& path, const report::Report& report,
                    const std::vector<report::ProcessTimeline>& timelines, bool is_final,
                    std::vector<std::string>& errors) {
  try {
    file_at(wanted.pattern, path).save(is_final, [&](const ReportFile::Sink& sink) {
      switch (wanted.output) {
        case Output::json: return sink(report::to_json(report));
        case Output::html: return sink(report::to_html(report));
        case Output::sarif: return sink(report::to_sarif(report));
        case Output::timeline: return report::write_trace(timelines, sink);
        case Output::suppressions: return sink(rules_added_to(path, report::unfolded(report.findings)));
        case Output::log: return;
      }
    });
  } catch (const std::runtime_error& error) {
    last_saved_.erase(path);
    errors.emplace_back(error.what());
  }
}

}  // namespace gpucheck::command
