#include "run/program.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "base/elf_image.hpp"
#include "base/failure.hpp"
#include "base/mapped_file.hpp"

namespace gpucheck::command {
namespace {

// The kernel's own limits on #! lines.
constexpr int kMaxInterpreters = 4;
constexpr size_t kMaxInterpreterLine = 256;

#if defined(__aarch64__)
constexpr int kThisMachine = EM_AARCH64;
#else
constexpr int kThisMachine = EM_X86_64;
#endif

bool is_file(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

std::string search_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* path = std::getenv("PATH");
  std::istringstream folders(std::string(path ? path : "/bin:/usr/bin") + ':');
  std::string not_executable;
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string candidate = (folder.empty() ? "." : folder) + '/' + name;
    if (!is_file(candidate)) continue;
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
    if (not_executable.empty()) not_executable = candidate;
  }
  if (!not_executable.empty()) return not_executable;
  throw Failure(fmt::format("cannot run '{}': it is not on PATH{}", name,
                            is_file(name) ? fmt::format("; for the file in this folder, write ./{}", name) : ""),
                kNotFound);
}

// One file on the way from the name that was typed to the binary that runs.
class Executable {
 public:
  Executable(std::string program, std::string path, std::string subject)
      : program_(std::move(program)), path_(std::move(path)), subject_(std::move(subject)) {}

  void require_checkable(int depth = 0) const {
    const struct stat status = require_runnable();
    const report::MappedFile file(path_);
    if (file.bytes().starts_with("#!")) {
      if (depth == kMaxInterpreters) refuse("run", "starts a chain of #! interpreters that is too long");
      require_checkable_script(file.bytes(), depth);
      return;
    }
    require_unprivileged(status);
    if (file.bytes().starts_with(ELFMAG)) require_dynamic(file.bytes());
  }

 private:
  [[noreturn]] void refuse(const char* verb, const std::string& why, int status = kCannotExecute) const {
    throw Failure(fmt::format("cannot {} '{}': {} {}", verb, program_, subject_, why), status);
  }

  struct stat require_runnable() const {
    struct stat status {};
    if (stat(path_.c_str(), &status) != 0) {
      if (errno == ENOENT || errno == ENOTDIR) refuse("run", "does not exist", kNotFound);
      refuse("run", fmt::format("cannot be opened: {}", std::strerror(errno)));
    }
    if (S_ISDIR(status.st_mode)) refuse("run", "is a folder");
    if (!S_ISREG(status.st_mode) || access(path_.c_str(), X_OK) != 0) {
      refuse("run", "is not executable; use chmod +x, or name its interpreter first");
    }
    return status;
  }

  void require_checkable_script(std::string_view text, int depth) const {
    text = text.substr(2, kMaxInterpreterLine);
    text = text.substr(0, text.find('\n'));
    if (text.ends_with('\r') && text.find_first_of(" \t", text.find('/')) == std::string_view::npos) {
      refuse("run", "has Windows line ends, which spoil its #! line; convert it with dos2unix");
    }
    std::istringstream words{std::string(text)};
    std::string interpreter;
    std::string argument;
    if (!(words >> interpreter)) return;
    const auto check = [&](const std::string& path) {
      Executable(program_, path, fmt::format("its interpreter '{}'", path)).require_checkable(depth + 1);
    };
    check(interpreter);
    if (interpreter.ends_with("/env") && words >> argument && !argument.starts_with('-') &&
        argument.find('=') == std::string::npos) {
      check(search_path(argument));
    }
  }

  // The loader ignores LD_PRELOAD when an exec gains privileges.
  void require_unprivileged(const struct stat& status) const {
    if (struct statvfs mount{}; statvfs(path_.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID)) return;
    const char* privilege = nullptr;
    if ((status.st_mode & S_ISUID) && status.st_uid != getuid()) privilege = "is setuid";
    if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) && status.st_gid != getgid()) privilege = "is setgid";
    if (getuid() != 0 && getxattr(path_.c_str(), "security.capability", nullptr, 0) > 0) privilege = "has capabilities";
    if (privilege) refuse("check", fmt::format("{}, so the engine cannot be preloaded; check a plain copy", privilege));
  }

  void require_dynamic(std::string_view bytes) const {
    try {
      const report::ElfImage image(bytes);
      if (!image.is_for(kThisMachine)) refuse("check", "is built for another architecture than the engine");
      if (image.header().e_type != ET_EXEC && image.header().e_type != ET_DYN) refuse("run", "is not a linked program");
      if (image.has_interpreter()) return;
    } catch (const report::MalformedData&) {
      refuse("run", "is a truncated or damaged binary");
    }
    // The loader itself has no interpreter either, and preloads into the program that it is given.
    if (path_.find("/ld-linux") != std::string::npos) return;
    refuse("check", "is statically linked, so the engine cannot be preloaded; link it without -static");
  }

  std::string program_;
  std::string path_;
  std::string subject_;
};

}  // namespace

std::string find_checkable_program(const std::string& name) {
  std::string path = search_path(name);
  Executable(name, path, "it").require_checkable();
  return path;
}

}  // namespace gpucheck::command
