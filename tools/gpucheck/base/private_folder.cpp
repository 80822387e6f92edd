#include "base/private_folder.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/failure.hpp"

namespace gpucheck::command {

PrivateFolder::PrivateFolder() {
  // Job scripts often carry a TMPDIR that does not exist on this node. And the folder may have to hold a link for
  // LD_PRELOAD, which splits at spaces and colons.
  for (const char* parent : {static_cast<const char*>(std::getenv("TMPDIR")), "/tmp", "/var/tmp", "/dev/shm"}) {
    if (!parent || !*parent) continue;
    std::string name = std::filesystem::absolute(parent) / "gpucheck-XXXXXX";
    if (name.find_first_of(" :") != std::string::npos || !mkdtemp(name.data())) continue;
    path_ = name;
    return;
  }
  throw Failure(fmt::format("cannot make a temporary folder: {}; set TMPDIR to a writable one", std::strerror(errno)));
}

PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace gpucheck::command
