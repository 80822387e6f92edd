#pragma once

#include <atomic>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/terminal_text.hpp"
#include "protocol/options.hpp"

namespace gpucheck::command {

// Where text goes: the --log-file, or a standard stream that may be closed, broken, non-blocking or stalled.
// SIGPIPE must be blocked.
class Console {
 public:
  // `pid` stands for %p. Throws Failure if the log cannot be opened.
  Console(const Options& options, int pid, int stream = STDERR_FILENO);

  const report::Palette& palette() const { return palette_; }
  void print(std::string_view text) const;

  // Writes to any file with the same patience. If that fails, errno says why.
  bool write_to(int fd, std::string_view text) const;

  // From now on, drop text rather than wait long for a reader. Any thread may call this.
  void lose_patience() { patient_ = false; }

 private:
  report::Descriptor log_;
  int stream_;
  report::Palette palette_;
  std::atomic<bool> patient_ = true;
};

// Takes the numbers of closed standard streams, so that no file of ours gets one. A program still finds them closed.
void reserve_standard_streams();

// Lets go of standard input and output, so that the other end of a pipe sees the program close them.
void release_standard_input_and_output();

}  // namespace gpucheck::command
