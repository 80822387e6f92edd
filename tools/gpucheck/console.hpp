#pragma once

#include <atomic>
#include <string_view>

#include "core/options.hpp"
#include "report/terminal_text.hpp"

namespace gpucheck::command {

// Standard error, which may be closed, broken, non-blocking or stalled. SIGPIPE must be blocked.
class Console {
 public:
  explicit Console(ColorMode color);

  const report::Palette& palette() const { return palette_; }
  void print(std::string_view text) const;

  // From now on, drop text rather than wait long for a reader. Any thread may call this.
  void lose_patience() { patient_ = false; }

 private:
  report::Palette palette_;
  std::atomic<bool> patient_ = true;
};

// Takes the numbers of closed standard streams, so that no file of ours gets one. A program still finds them closed.
void reserve_standard_streams();

// Lets go of standard input and output, so that the other end of a pipe sees the program close them.
void release_standard_input_and_output();

}  // namespace gpucheck::command
