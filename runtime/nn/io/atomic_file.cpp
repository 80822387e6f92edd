#include "io/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "io/text.hpp"

namespace gpucheck::nn::detail {

AtomicFile::AtomicFile(const std::string& path) : path_(path) {
  struct stat old {};
  const bool replaces = stat(path.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) fail("it is not a regular file");
  if (replaces) path_ = std::filesystem::canonical(path);  // Replace a link's target, and keep the link.

  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    draft_ = fmt::format("{}.{}-{}.tmp", path_, getpid(), attempt);
    descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) fail(std::strerror(errno));
  }
  if (replaces) fchmod(descriptor_, old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail(std::strerror(errno));
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || rename(draft_.c_str(), path_.c_str()) != 0) fail(std::strerror(errno));
  draft_.clear();
  // The new name survives a power cut only once its folder is on disk too.
  const int folder = open(std::filesystem::absolute(path_).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void AtomicFile::fail(const char* cause) const {
  throw file_error("{}: cannot be saved: {}. Any earlier file of that name is unchanged.", path_, cause);
}

}  // namespace gpucheck::nn::detail
