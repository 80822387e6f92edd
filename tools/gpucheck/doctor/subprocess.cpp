#include "subprocess.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "base/descriptor.hpp"

namespace gpucheck::doctor {
namespace {

constexpr std::chrono::seconds kTimeLimit{60};
constexpr std::chrono::seconds kTimeToDie{2};
constexpr size_t kMaxOutputBytes = 4 << 20;

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const EnvironmentChanges& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!changes.contains(std::string(*entry, std::strcspn(*entry, "=")))) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) {
    if (value) entries.push_back(name + '=' + *value);
  }
  return entries;
}

// Returns an errno value.
int spawn(pid_t& child, std::vector<std::string>& command, std::vector<std::string> environment, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);  // to the attributes' empty set
  const int error = posix_spawn(&child, command.front().c_str(), &actions, &attributes, pointers_to(command).data(),
                                pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// Reads until the child has ended, and returns its wait status if that was in time.
std::optional<int> read_until_exit(pid_t child, int pipe, std::chrono::seconds limit, std::string& text) {
  std::optional<int> outcome;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (pollfd input{pipe, POLLIN, 0}; std::chrono::steady_clock::now() < deadline;) {
    if (poll(&input, 1, outcome ? 0 : 5) > 0) {
      std::array<char, 4096> chunk{};
      const ssize_t bytes = read(pipe, chunk.data(), chunk.size());
      if (bytes <= 0) input.fd = -1;
      if (bytes > 0 && text.size() < kMaxOutputBytes) text.append(chunk.data(), bytes);
    } else if (outcome) {
      break;
    } else if (int status = 0; waitpid(child, &status, WNOHANG) != 0) {
      outcome = status;
    }
  }
  return outcome;
}

}  // namespace

std::vector<std::string> Output::all(const std::string& key) const {
  std::vector<std::string> values;
  for (const std::string& line : lines) {
    if (line.starts_with(key + ' ')) values.push_back(line.substr(key.size() + 1));
  }
  return values;
}

std::optional<std::string> Output::first(const std::string& key) const {
  const std::vector<std::string> values = all(key);
  return values.empty() ? std::nullopt : std::optional(values.front());
}

std::string Output::last_words() const {
  return !mishap.empty() ? mishap : lines.empty() ? "said nothing" : "ended with: " + lines.back();
}

Output capture(std::vector<std::string> command, const EnvironmentChanges& changes) {
  std::array<int, 2> ends{-1, -1};
  pid_t child = 0;
  const int error =
      pipe2(ends.data(), O_CLOEXEC) != 0 ? errno : spawn(child, command, environment_with(changes), ends[1]);
  const report::Descriptor input(ends[0]);
  close(ends[1]);
  if (error != 0) return {{}, fmt::format("could not be started: {}", std::strerror(error))};

  Output output;
  std::string text;
  if (const std::optional<int> status = read_until_exit(child, input.get(), kTimeLimit, text); !status) {
    output.mishap = fmt::format("did not end in {} seconds", kTimeLimit.count());
    for (const int signal : {SIGTERM, SIGKILL}) {
      kill(child, signal);
      if (read_until_exit(child, input.get(), kTimeToDie, text)) break;
    }
  } else if (WIFSIGNALED(*status)) {
    output.mishap = fmt::format("was killed by signal {}", WTERMSIG(*status));
  }
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) output.lines.push_back(line);
  return output;
}

std::vector<std::string> folders_in(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == '\0') return {};
  std::vector<std::string> folders;
  std::istringstream stream(std::string(value) + ':');
  for (std::string folder; std::getline(stream, folder, ':');) folders.push_back(folder.empty() ? "." : folder);
  return folders;
}

std::string find_on_path(const std::string& name) {
  for (const std::string& folder : folders_in("PATH")) {
    const std::filesystem::path path = std::filesystem::path(folder) / name;
    std::error_code error;
    if (std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

}  // namespace gpucheck::doctor
