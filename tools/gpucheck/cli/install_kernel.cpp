#include "cli/install_kernel.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/failure.hpp"
#include "notebook_sources.hpp"

namespace gpucheck::command {

void install_kernel(const InstallKernelRequest& request) {
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  const char* python = request.python.c_str();
  execlp(python, python, "-c", kInstallSource, self.c_str(), to_text(request.options).c_str(), kKernelSource, nullptr);
  const int error = errno;
  throw Failure(fmt::format("cannot run '{}': {}", python, std::strerror(error)),
                error == ENOENT ? kNotFound : kCannotExecute);
}

}  // namespace gpucheck::command
