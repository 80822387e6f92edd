#include "engine/findings/journal.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "engine/findings/journal_reader_process.hpp"
#include "engine/findings/journal_records.hpp"

namespace gpucheck {
namespace {

constexpr Seconds kReportLimit{5};    // the command may first have to read debug information
constexpr Seconds kVerdictLimit{30};  // it must also have saved every report by then
constexpr std::chrono::microseconds kReaderPause{500};

bool write_all(int file, std::span<const char> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

// No descriptor is kept: programs close the ones that they did not open, and then reuse their numbers.
bool append_to(const std::string& path, std::span<const char> bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (file < 0) return false;
  const bool written = write_all(file, bytes);
  close(file);
  return written;
}

void* map_new_file(const std::string& path, size_t bytes) {
  // Written out in full, since a store to a hole in the file would raise SIGBUS on a full disk.
  if (!append_to(path, std::vector<char>(bytes))) return nullptr;
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return mapping == MAP_FAILED ? nullptr : mapping;
}

void print(const std::string& text) { write_all(STDERR_FILENO, text); }

}  // namespace

Journal::Journal(std::string folder, const Options& options, Clock::time_point process_start)
    : folder_(std::move(folder)), options_(options), process_start_(process_start), is_linked_root_(folder_.empty()) {}

Tally& Journal::open() {
  const std::lock_guard lock(mutex_);
  if (Tally* opened = tally_.load()) return *opened;
  // A rank on another machine inherits the folder's name, but not the folder.
  is_linked_root_ |= has_reader() && access(folder_.c_str(), F_OK) != 0;
  if (is_linked_root_) folder_ = start_journal_reader();
  stem_ = fmt::format("{}-{}", getpid(), Clock::now().time_since_epoch().count());
  auto* tally = static_cast<Tally*>(
      has_reader() ? map_new_file(fmt::format("{}/{}.tally", folder_, stem_), sizeof(Tally)) : nullptr);
  if (tally == nullptr) {
    print(has_reader()
              ? fmt::format("gpucheck: cannot write to {}: {}. Findings are only printed.\n", folder_, strerror(errno))
              : "gpucheck: the gpucheck command could not be started, so findings show module+offset and no JSON "
                "report is written.\n");
    folder_.clear();
    tally = new Tally{};
  } else {
    asks_about_sites_ = access((folder_ + "/ask-about-sites").c_str(), F_OK) == 0;
    if (!options_.timeline.empty()) {
      timeline_ = static_cast<TimelineEvent*>(
          map_new_file(fmt::format("{}/{}.timeline", folder_, stem_), kMaxTimelineEvents * sizeof(TimelineEvent)));
      if (timeline_ == nullptr)
        print(fmt::format("gpucheck: no timeline can be kept in {}: {}.\n", folder_, strerror(errno)));
    }
    const std::string first = records::process(getpid(), program_invocation_name, process_start_, options_);
    bytes_ = append_to(fmt::format("{}/{}.journal", folder_, stem_), first) ? first.size() : 0;
  }
  tally_.store(tally, std::memory_order_release);
  return *tally;
}

void Journal::append(const std::string& line, bool wait_until_reported) {
  Tally& shared = tally();
  const std::lock_guard lock(mutex_);
  if (!has_reader()) {
    if (shared[Counter::records_lost] != 0) ++shared[Counter::records_lost];
    return;
  }
  if (!append_to(fmt::format("{}/{}.journal", folder_, stem_), line)) {
    ++shared[Counter::records_lost];
    folder_.clear();
    return;
  }
  bytes_ += line.size();
  // A reader that is dead or far behind is waited for once, not once a finding.
  if (!wait_until_reported || shared.journal_bytes_reported < unanswered_bytes_) return;
  if (!poll_until(kReportLimit, kReaderPause, [&] { return shared.journal_bytes_reported >= bytes_; }))
    unanswered_bytes_ = bytes_;
}

void Journal::finding(size_t id, const Finding& finding, bool held) {
  append(records::finding(id, finding, held, Seconds(Clock::now() - process_start_).count()), !held);
  if (has_reader()) return stop_if_asked();
  if (held) {
    held_text_[id] = records::plain_text(finding);
  } else {
    print(records::plain_text(finding));
  }
}

void Journal::release(size_t id) {
  append(line(records::kRelease, id), true);
  if (!has_reader()) print(held_text_[id]);
  stop_if_asked();
}

void Journal::stop_if_asked() {
  if (tally().stop_requested.exchange(0) != 0) raise(SIGTRAP);
}

void Journal::usage(const Usage& usage) { append(records::usage(usage)); }

void Journal::label(uint16_t id, std::string_view text, const Stack* stack) {
  append(line(records::kLabel, id, text, records::frames_of(stack)));
}

void Journal::event(uint64_t index, const TimelineEvent& event) {
  tally();
  if (timeline_ != nullptr) timeline_[index] = event;
}

bool Journal::spares(const Stack* allocation_site) {
  Tally& shared = tally();
  if (!asks_about_sites_) return false;
  append(line(records::kAllocationSite, records::frames_of(allocation_site)), true);
  return shared.site_is_spared.exchange(0) != 0;
}

void Journal::withdraw(size_t id) { append(line(records::kWithdraw, id)); }

void Journal::note(std::string_view text, bool is_gap) {
  append(line(records::kNote, text, is_gap));
  if (!has_reader()) print(fmt::format("gpucheck: {}\n", text));
}

void Journal::device(std::string_view name) { append(line(records::kDevice, name)); }

void Journal::tracer(bool active, std::string_view reason) {
  append(line(records::kTracer, active, reason));
  if (!has_reader() && !active) print(fmt::format("gpucheck: kernels are not traced: {}\n", reason));
}

std::string Journal::save_cubin(std::span<const char> image) {
  const std::lock_guard lock(mutex_);
  std::string name = fmt::format("{}-{}.cubin", stem_, cubins_++);
  return has_reader() && append_to(fmt::format("{}/{}", folder_, name), image) ? name : "";
}

int Journal::close(int status) {
  const Tally* shared = tally_.load();
  if (shared == nullptr) return status;
  append(line(records::kExit, status));
  if (!is_linked_root_) return status;
  if (has_reader() && poll_until(kVerdictLimit, kReaderPause, [&] { return shared->verdict != 0; })) {
    return status != 0 ? status : static_cast<int>(shared->verdict - 1);
  }
  const uint64_t errors = (*shared)[Counter::errors];
  const uint64_t warnings = (*shared)[Counter::warnings];
  print(fmt::format("gpucheck: {} and {}; {} of {} launches were checked.\n", count_of(errors, "error"),
                    count_of(warnings, "warning"),
                    (*shared)[Counter::launches_traced] + (*shared)[Counter::launches_scanned],
                    (*shared)[Counter::launches].load()));
  const bool fails = options_.fail_on && (errors != 0 || (warnings != 0 && *options_.fail_on != Severity::error));
  return status == 0 && fails ? options_.error_exitcode : status;
}

void Journal::detach() {
  if (tally_.exchange(nullptr) != nullptr) is_linked_root_ = !has_reader();
  bytes_ = unanswered_bytes_ = 0;
  timeline_ = nullptr;
}

}  // namespace gpucheck
