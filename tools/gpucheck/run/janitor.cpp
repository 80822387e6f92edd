#include "run/janitor.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>

namespace gpucheck::command {
namespace {

constexpr int kRemovalAttempts = 20;
constexpr useconds_t kPauseBetweenAttempts = 50'000;

[[noreturn]] void tidy_up_after(int lifeline, const std::filesystem::path& folder) {
  setsid();
  prctl(PR_SET_NAME, "folder-janitor");
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(stream);
  for (char byte = 0; read(lifeline, &byte, 1) < 0 && errno == EINTR;) {
  }
  // A program that is being killed may add a file while the others are removed.
  std::error_code error;
  for (int attempt = 0; attempt < kRemovalAttempts; ++attempt) {
    std::filesystem::remove_all(folder, error);
    if (error != std::errc::directory_not_empty) break;
    usleep(kPauseBetweenAttempts);
  }
  _exit(0);
}

}  // namespace

Janitor::Janitor(const std::filesystem::path& folder) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const report::Descriptor far_end(ends[0]);
  lifeline_ = report::Descriptor(ends[1]);
  pid_ = fork();
  if (pid_ != 0) return;
  lifeline_ = report::Descriptor();
  tidy_up_after(far_end.get(), folder);
}

Janitor::~Janitor() {
  lifeline_ = report::Descriptor();
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

}  // namespace gpucheck::command
