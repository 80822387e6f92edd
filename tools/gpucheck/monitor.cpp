#include "monitor.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "failure.hpp"
#include "report/finding_text.hpp"
#include "report/json_report.hpp"
#include "report/summary_text.hpp"

namespace gpucheck::command {
namespace {

using namespace std::chrono_literals;

// Saving after every finding takes quadratic time, so past this many they are saved in batches.
constexpr size_t kFindingsSavedSingly = 100;
constexpr auto kBatchInterval = 1s;
constexpr auto kCountsInterval = 30s;

report::Run describe_run(std::vector<std::string> command, const Options& options) {
  utsname system{};
  uname(&system);
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  std::array<char, 32> started{};
  std::strftime(started.data(), started.size(), "%FT%TZ", gmtime_r(&now, &utc));
  return {.command = std::move(command), .host = system.nodename, .started = started.data(), .options = options};
}

// Empty when the user's inotify instances have run out, as they do on busy nodes.
report::Descriptor watch_folder(const std::filesystem::path& folder) {
  report::Descriptor events(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (inotify_add_watch(events.get(), folder.c_str(), IN_MODIFY) < 0) return report::Descriptor();
  return events;
}

}  // namespace

Monitor::Monitor(const std::filesystem::path& folder, std::vector<std::string> command, const Options& options,
                 const Console& console)
    : console_(console),
      collector_(folder, describe_run(std::move(command), options)),
      folder_events_(watch_folder(folder)),
      notebook_(folder) {
  if (!options.json.empty()) file_.emplace(options.json).save(report::to_json(report_), /*is_final=*/false);
}

int Monitor::watch(int wake_fd, const std::function<std::optional<report::Outcome>()>& outcome) {
  for (;;) {
    const std::string question = notebook_.take_question();
    collector_.update();
    notebook_.answer(question, report_);
    if (is_save_due()) save(/*is_final=*/false);  // before printing, which can stall
    print_new_findings();
    collector_.acknowledge();
    if (const auto ended = outcome()) {
      collector_.finish(*ended);
      break;
    }
    sleep_until_news(wake_fd);
  }
  save(/*is_final=*/true);
  print_new_findings();
  console_.print(report::summary_text(report_, console_.palette()));
  return findings_status();
}

void Monitor::sleep_until_news(int wake_fd) const {
  std::array<pollfd, 2> sources = {{{wake_fd, POLLIN, 0}, {folder_events_.get(), POLLIN, 0}}};
  poll(sources.data(), sources.size(), folder_events_ && wake_fd >= 0 ? 1000 : 50);
  std::array<char, 4096> events{};
  while (folder_events_ && read(folder_events_.get(), events.data(), events.size()) > 0) {
  }
}

bool Monitor::is_save_due() const {
  const auto age = Clock::now() - saved_at_;
  if (report_.findings.size() == saved_findings_) return age >= kCountsInterval;
  return saved_findings_ < kFindingsSavedSingly || age >= kBatchInterval;
}

void Monitor::save(bool is_final) {
  collector_.report().run.seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  try {
    if (file_) file_->save(report::to_json(report_), is_final);
    save_failed_ = false;
  } catch (const Failure& failure) {
    // A full disk is no reason to end the program, and there may be room later.
    if (!save_failed_) console_.print(fmt::format("gpucheck: {}\n", report::printable(failure.what())));
    save_failed_ = true;
  }
  saved_at_ = Clock::now();
  saved_findings_ = report_.findings.size();
}

void Monitor::print_new_findings() {
  for (; printed_findings_ < report_.findings.size(); ++printed_findings_) {
    console_.print(report::finding_text(report_.findings[printed_findings_], console_.palette()));
  }
}

int Monitor::findings_status() const {
  if (save_failed_) return kOwnFailure;
  const Options& options = report_.run.options;
  const auto fails = [&](const report::Finding& finding) { return finding.severity >= *options.fail_on; };
  return options.fail_on && std::ranges::any_of(report_.findings, fails) ? options.error_exitcode : 0;
}

}  // namespace gpucheck::command
