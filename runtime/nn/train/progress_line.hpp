// One line on a terminal that says how far long work has come, and is wiped when the work ends.
#pragma once

#include <chrono>
#include <cstdio>
#include <string>

namespace gpucheck::nn::detail {

// It stays silent for its first second, and for good if `out` is not a terminal or TERM is "dumb".
class ProgressLine {
 public:
  using Clock = std::chrono::steady_clock;

  explicit ProgressLine(std::string label, std::FILE* out = stderr, Clock::time_point now = Clock::now());
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(size_t done, size_t samples) {
    if (out_ != nullptr) show(done, samples, Clock::now());
  }
  void show(size_t done, size_t samples, Clock::time_point now);

 private:
  std::string label_;
  std::FILE* out_;  // null when silent
  Clock::time_point due_;
  bool shown_ = false;
};

}  // namespace gpucheck::nn::detail
