#include "report_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "failure.hpp"

namespace gpucheck::command {
namespace {

bool write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(fd, text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) text.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

// These can lead to a regular file that the shell has opened, which must not be swapped for another.
bool names_a_descriptor(std::string_view path) {
  return path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/") || path.starts_with("/proc/");
}

}  // namespace

ReportFile::ReportFile(const std::string& path) : name_(path) {
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (path.ends_with('/') || (exists && S_ISDIR(status.st_mode))) fail(EISDIR);
  if (names_a_descriptor(path) || (exists && !S_ISREG(status.st_mode))) {
    stream_ = report::Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
    if (!stream_ && errno == ENXIO && S_ISFIFO(status.st_mode)) {
      throw Failure(fmt::format("cannot write the report '{}': start the pipe's reader first", path));
    }
    if (!stream_) fail(errno);
    fcntl(stream_.get(), F_SETFL, O_APPEND);  // Only the opening must not wait.
    return;
  }
  if (exists && access(path.c_str(), W_OK) != 0) fail(errno);
  std::error_code error;
  path_ = std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);  // Write through a link.
  if (error) fail(error.value());
}

void ReportFile::save(std::string_view text, bool is_final) const {
  if (!stream_) {
    replace_contents(text);
  } else if (is_final && !write_all(stream_.get(), text)) {
    fail(errno);
  }
}

void ReportFile::replace_contents(std::string_view text) const {
  const std::filesystem::path draft = path_.parent_path() / fmt::format(".gpucheck-{:08x}", std::random_device{}());
  const report::Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) fail(errno);
  if (struct stat old{}; stat(path_.c_str(), &old) == 0) fchmod(file.get(), old.st_mode & 0777);
  if (write_all(file.get(), text) && rename(draft.c_str(), path_.c_str()) == 0) return;
  const int error = errno;
  unlink(draft.c_str());
  fail(error);
}

void ReportFile::fail(int error) const {
  throw Failure(fmt::format("cannot write the report '{}': {}", name_, std::strerror(error)));
}

}  // namespace gpucheck::command
