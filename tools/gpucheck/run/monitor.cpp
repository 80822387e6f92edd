#include "run/monitor.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/inotify.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/failure.hpp"
#include "base/process_status.hpp"
#include "render/finding_text.hpp"
#include "render/summary_text.hpp"
#include "symbolize/source_file.hpp"

namespace gpucheck::command {
namespace {

using namespace std::chrono_literals;

// Saving after every finding takes quadratic time, so past this many they are saved in batches.
constexpr size_t kFindingsSavedSingly = 100;
constexpr auto kBatchInterval = 1s;
constexpr auto kCountsInterval = 30s;

report::Run describe_run(std::vector<std::string> command, const Options& options) {
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  std::array<char, 32> started{};
  std::strftime(started.data(), started.size(), "%FT%TZ", gmtime_r(&now, &utc));
  report::Run run{std::move(command), report::host_name(), started.data(), report::repository_root()};
  for (const OptionInfo& row : option_table()) run.options.emplace(row.name, row.get(options));
  return run;
}

// Empty when the user's inotify instances have run out, as they do on busy nodes.
report::Descriptor watch_folder(const std::filesystem::path& folder) {
  report::Descriptor events(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (inotify_add_watch(events.get(), folder.c_str(), IN_MODIFY) < 0) return report::Descriptor();
  return events;
}

}  // namespace

Monitor::Monitor(const std::filesystem::path& folder, std::vector<std::string> command, report::Triage triage,
                 int own_pid, const Console& console)
    : console_(console),
      options_(triage.options()),
      run_(describe_run(std::move(command), options_)),
      collector_(folder, run_.host, std::move(triage)),
      outputs_(options_, own_pid, console),
      folder_events_(watch_folder(folder)),
      notebook_(folder),
      test_findings_(folder / "test-findings") {
  const std::vector<std::string> errors = outputs_.save(collector_, run_, Outputs::Occasion::new_counts);
  if (!errors.empty()) throw Failure(errors.front());
}

int Monitor::watch(int wake_fd, const std::function<std::optional<report::Outcome>()>& outcome) {
  for (;;) {
    const std::string question = notebook_.take_question();
    collector_.update();
    if (!question.empty()) notebook_.answer(question, whole_report());
    save_if_due();  // before printing, which can stall
    print_new_findings();
    hand_over_test_failures();
    collector_.acknowledge();
    if (const auto ended = outcome()) {
      run_.outcome = *ended;
      return conclude();
    }
    sleep_until_news(wake_fd);
  }
}

void Monitor::sleep_until_news(int wake_fd) const {
  std::array<pollfd, 2> sources = {{{wake_fd, POLLIN, 0}, {folder_events_.get(), POLLIN, 0}}};
  poll(sources.data(), sources.size(), folder_events_ && wake_fd >= 0 ? 1000 : 50);
  std::array<char, 4096> events{};
  while (folder_events_ && read(folder_events_.get(), events.data(), events.size()) > 0) {
  }
}

report::Report Monitor::whole_report() {
  report::Report report = collector_.report([](const report::ProcessRecord&) { return true; });
  report.run = run_;
  return report;
}

void Monitor::save_if_due() {
  const Clock::time_point now = Clock::now();
  if (now - counts_saved_at_ >= kCountsInterval) {
    save(Outputs::Occasion::new_counts);
    counts_saved_at_ = saved_at_;
  } else if (collector_.findings_seen() > saved_findings_ &&
             (saved_findings_ < kFindingsSavedSingly || now - saved_at_ >= kBatchInterval)) {
    save(Outputs::Occasion::new_findings);
  }
}

void Monitor::save(Outputs::Occasion occasion) {
  run_.seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  // A full disk is no reason to end the program, and there may be room later.
  const std::vector<std::string> earlier = std::exchange(save_errors_, outputs_.save(collector_, run_, occasion));
  for (const std::string& error : save_errors_) {
    if (std::ranges::count(earlier, error) == 0)
      console_.print(fmt::format("gpucheck: {}\n", report::printable(error)));
  }
  saved_at_ = Clock::now();
  saved_findings_ = collector_.findings_seen();
}

void Monitor::print_new_findings() {
  for (const report::Finding& finding : collector_.take_new_findings()) {
    console_.print(report::finding_text(finding, console_.palette()));
  }
}

// For the pytest plugin; see docs/journal.md.
void Monitor::hand_over_test_failures() {
  for (const report::Finding& finding : collector_.take_test_failures()) {
    const nlohmann::json line{{"test", finding.test}, {"text", report::finding_text(finding, report::Palette(false))}};
    std::ofstream(test_findings_, std::ios::app)
        << line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
  }
}

int Monitor::conclude() {
  collector_.finish();
  save(Outputs::Occasion::end);
  print_new_findings();
  const report::Report report = whole_report();
  for (const report::Finding& finding : report.findings) {
    if (finding.cost && !finding.in_baseline) console_.print(report::finding_text(finding, console_.palette()));
  }
  console_.print(report::summary_text(report, console_.palette()));
  if (!save_errors_.empty() || collector_.lost_findings()) return kOwnFailureStatus;
  return report::verdict_on(report, options_);
}

}  // namespace gpucheck::command
