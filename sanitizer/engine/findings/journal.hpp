// This process's side of docs/journal.md.
#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <string>

#include "engine/findings/reporter.hpp"
#include "engine/probes/backend.hpp"
#include "protocol/options.hpp"

namespace gpucheck {

class Journal : public Sink {
 public:
  // With an empty folder, it makes one and starts the command to read it. Files are made on first use.
  Journal(std::string folder, const Options& options, Clock::time_point process_start);

  Tally& tally() override {
    Tally* tally = tally_.load(std::memory_order_acquire);
    return tally != nullptr ? *tally : open();
  }

  void finding(size_t id, const Finding& finding, bool held) override;
  void release(size_t id) override;
  void withdraw(size_t id) override;
  void note(std::string_view text, bool is_gap) override;
  void usage(const Usage& usage) override;
  void label(uint16_t id, std::string_view text, const Stack* stack) override;
  void event(uint64_t index, const TimelineEvent& event) override;
  bool spares(const Stack* allocation_site) override;
  void device(std::string_view name);
  void tracer(bool active, std::string_view reason);

  // Returns the file's name inside the folder, or nothing if it could not be written.
  std::string save_cubin(std::span<const char> image);

  // Writes the last record. Returns the status that the process must leave with instead of `status`, or `status`.
  int close(int status);

  bool is_open() const { return tally_.load() != nullptr; }

  // In the child of a fork: the files are the parent's.
  void detach();
  std::mutex& mutex() { return mutex_; }

 private:
  Tally& open();
  void append(const std::string& line, bool wait_until_reported = false);
  void stop_if_asked();
  bool has_reader() const { return !folder_.empty(); }

  std::string folder_;
  const Options& options_;
  Clock::time_point process_start_;
  bool is_linked_root_;
  std::string stem_;
  std::mutex mutex_;
  std::atomic<Tally*> tally_{nullptr};
  uint64_t bytes_ = 0;
  uint64_t unanswered_bytes_ = 0;
  size_t cubins_ = 0;
  bool asks_about_sites_ = false;
  TimelineEvent* timeline_ = nullptr;
  std::map<size_t, std::string> held_text_;  // without a reader
};

}  // namespace gpucheck
