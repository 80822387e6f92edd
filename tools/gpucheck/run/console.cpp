#include "run/console.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "run/output_paths.hpp"
#include "run/report_file.hpp"

namespace gpucheck::command {
namespace {

constexpr int kStallMilliseconds = 500;

bool wants_color(ColorMode mode, int fd) {
  if (mode != ColorMode::automatic) return mode == ColorMode::always;
  const char* no_color = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(fd) && !(no_color && *no_color) && !(terminal && std::string_view(terminal) == "dumb");
}

report::Descriptor open_log(const std::string& pattern, int pid) {
  if (pattern.empty()) return report::Descriptor();
  const std::string path = expand_path(pattern, pid);
  make_varying_folders(pattern, path);
  return open_for_appending(path);
}

}  // namespace

Console::Console(const Options& options, int pid, int stream)
    : log_(open_log(options.log_file, pid)),
      stream_(stream),
      palette_(wants_color(options.color, log_ ? log_.get() : stream)) {}

void Console::print(std::string_view text) const {
  // What a full disk keeps out of the log is not lost.
  if (!log_ || !write_to(log_.get(), text)) write_to(stream_, text);
}

bool Console::write_to(int fd, std::string_view text) const {
  while (!text.empty()) {
    pollfd stream{fd, POLLOUT, 0};
    if (poll(&stream, 1, kStallMilliseconds) == 0) {
      if (patient_) continue;
      errno = ETIMEDOUT;
      return false;
    }
    // A pipe that polls as writable takes this much without blocking.
    const ssize_t written = write(fd, text.data(), std::min<size_t>(text.size(), PIPE_BUF));
    if (written < 0 && errno != EINTR && errno != EAGAIN) return false;
    if (written > 0) text.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);  // It gets the lowest free number.
  }
}

void release_standard_input_and_output() {
  const report::Descriptor null(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
}

}  // namespace gpucheck::command
