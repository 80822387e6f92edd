#include "run/report_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "base/failure.hpp"

namespace gpucheck::command {
namespace {

[[noreturn]] void fail_to_write(const std::string& path, int error) {
  throw Failure(fmt::format("cannot write the report '{}': {}", path, std::strerror(error)));
}

bool write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(fd, text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) text.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

std::string descriptor_path(const report::Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

}  // namespace

ReportFile::ReportFile(const std::string& path, const Console& console) : console_(console), name_(path) {
  std::error_code error;
  if (path.ends_with('/') || std::filesystem::is_directory(path, error)) fail_to_write(path, EISDIR);
  if (is_stream(path)) {
    stream_ = open_for_appending(path);
    return;
  }
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) fail_to_write(path, errno);
  path_ = std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);  // Write through a link.
  if (error) fail_to_write(path, error.value());
  require_writable_folder(path_.parent_path(), path);
}

void ReportFile::save(bool is_final, const std::function<void(const Sink&)>& render) const {
  if (!stream_) {
    replace_contents(render);
  } else if (is_final) {
    render([&](std::string_view text) {
      if (!console_.write_to(stream_.get(), text)) fail_to_write(name_, errno);
    });
  }
}

// Where the file system allows it, the draft has no name until it is whole, so a kill leaves nothing behind.
void ReportFile::replace_contents(const std::function<void(const Sink&)>& render) const {
  const std::filesystem::path folder = path_.parent_path();
  const std::filesystem::path draft = folder / fmt::format(".gpucheck-{:08x}", std::random_device{}());
  report::Descriptor file(open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  const bool is_nameless = static_cast<bool>(file);
  if (!is_nameless) file = report::Descriptor(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) fail_to_write(name_, errno);
  if (struct stat old{}; stat(path_.c_str(), &old) == 0) fchmod(file.get(), old.st_mode & 0777);
  try {
    render([&](std::string_view text) {
      if (!write_all(file.get(), text)) fail_to_write(name_, errno);
    });
    // NFS tells of a full disk only when a descriptor is closed.
    if (close(dup(file.get())) != 0 ||
        (is_nameless &&
         linkat(AT_FDCWD, descriptor_path(file).c_str(), AT_FDCWD, draft.c_str(), AT_SYMLINK_FOLLOW) != 0) ||
        rename(draft.c_str(), path_.c_str()) != 0) {
      fail_to_write(name_, errno);
    }
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

bool is_stream(const std::string& path) {
  // These can lead to a regular file that the shell has opened, which must not be swapped for another.
  if (path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/") || path.starts_with("/proc/")) {
    return true;
  }
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
}

report::Descriptor open_for_appending(const std::string& path) {
  const int flags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | (is_stream(path) ? 0 : O_CREAT | O_TRUNC);
  report::Descriptor file(open(path.c_str(), flags, 0666));
  if (!file && errno == ENXIO) {
    std::error_code ignored;
    if (!std::filesystem::is_fifo(path, ignored)) fail_to_write(path, ENXIO);
    throw Failure(fmt::format("cannot write the report '{}': start the pipe's reader first", path));
  }
  if (!file) fail_to_write(path, errno);
  fcntl(file.get(), F_SETFL, O_APPEND);  // Only the opening must not wait.
  return file;
}

void require_writable_folder(const std::string& folder, const std::string& path) {
  if (access(folder.empty() ? "." : folder.c_str(), W_OK | X_OK) != 0) fail_to_write(path, errno);
}

}  // namespace gpucheck::command
