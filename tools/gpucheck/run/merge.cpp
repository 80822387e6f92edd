#include "run/merge.hpp"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <set>

#include "base/failure.hpp"
#include "collect/saved_report.hpp"
#include "render/finding_text.hpp"
#include "render/summary_text.hpp"
#include "run/console.hpp"
#include "run/outputs.hpp"
#include "triage/launch_sites.hpp"
#include "triage/merger.hpp"
#include "triage/triage.hpp"

namespace gpucheck::command {
namespace {

report::Report load_all(const std::vector<std::string>& files) {
  report::Merger merger;
  std::set<std::filesystem::path> seen;
  for (const std::string& file : files) {
    std::error_code error;
    const std::filesystem::path path = std::filesystem::canonical(file, error);
    if (error || seen.insert(path).second) merger.add(report::load_report(file));  // Two globs may overlap.
  }
  return std::move(merger).result();
}

}  // namespace

int merge(const MergeRequest& request) {
  const Options& options = request.options;
  refuse_overwriting(options, request.files);
  report::Triage triage(options);
  report::Report merged = load_all(request.files);
  triage.apply(merged);
  report::fold_launch_sites(merged);

  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  const bool output_is_taken =
      std::ranges::any_of(kOutputs, [&](const OutputInfo& row) { return options.*row.path == "/dev/stdout"; });
  const Console console(options, getpid(), output_is_taken ? STDERR_FILENO : STDOUT_FILENO);
  const std::vector<std::string> errors = Outputs(options, getpid(), console).save(merged);
  for (const report::Finding& finding : merged.findings) {
    if (!finding.in_baseline) console.print(report::finding_text(finding, console.palette()));
  }
  console.print(report::summary_text(merged, console.palette()));
  if (!errors.empty()) throw Failure(errors.front());
  return report::verdict_on(merged, options);
}

}  // namespace gpucheck::command
