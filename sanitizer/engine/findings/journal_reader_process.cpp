#include "engine/findings/journal_reader_process.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <vector>

namespace gpucheck {
namespace {

namespace fs = std::filesystem;

std::string find_command() {
  Dl_info engine{};
  std::error_code error;
  if (dladdr(reinterpret_cast<void*>(&find_command), &engine) != 0) {
    const fs::path beside = fs::canonical(engine.dli_fname, error).parent_path().parent_path() / "bin/gpucheck";
    if (!error && access(beside.c_str(), X_OK) == 0) return beside;
  }
  return "gpucheck";
}

bool run_to_end(std::string command, std::string folder) {
  std::string verb = "follow";
  std::string pid = std::to_string(getpid());
  const std::array<char*, 5> arguments = {command.data(), verb.data(), folder.data(), pid.data(), nullptr};
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawnp(&child, command.c_str(), &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return false;

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;  // also when the program's own handler has reaped it
}

// The same before and after exec, and for no other process.
std::string folder_prefix() {
  std::array<char, 1024> status{};
  const int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
  const char* field = read(file, status.data(), status.size() - 1) > 0 ? std::strrchr(status.data(), ')') : nullptr;
  close(file);
  for (int number = 3; number <= 22 && field != nullptr; ++number) field = std::strchr(field + 1, ' ');
  const uint64_t start_time = field != nullptr ? std::strtoull(field, nullptr, 10) : 0;
  struct stat pid_namespace {};
  stat("/proc/self/ns/pid", &pid_namespace);
  return fmt::format("gpucheck-{}-{}-{}-", getpid(), start_time, pid_namespace.st_ino);
}

// The folder that this process used before an exec. Its reader is still following.
std::string earlier_folder(const fs::path& parent, const std::string& prefix) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    struct stat status {};
    if (entry->path().filename().string().starts_with(prefix) && lstat(entry->path().c_str(), &status) == 0 &&
        status.st_uid == geteuid() && status.st_mode == (S_IFDIR | S_IRWXU)) {
      return entry->path();
    }
  }
  return {};
}

}  // namespace

std::string start_journal_reader() {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  if (error) return {};
  const std::string prefix = folder_prefix();
  if (std::string earlier = earlier_folder(parent, prefix); !earlier.empty()) return earlier;
  std::string folder = parent / (prefix + "XXXXXX");
  if (mkdtemp(folder.data()) == nullptr) return {};
  const fs::path marker = fs::path(folder) / "loaded";
  close(open(marker.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (run_to_end(find_command(), folder)) return folder;
  fs::remove_all(folder, error);
  return {};
}

}  // namespace gpucheck
