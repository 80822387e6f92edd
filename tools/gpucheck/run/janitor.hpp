#pragma once

#include <sys/types.h>

#include <filesystem>

#include "base/descriptor.hpp"

namespace gpucheck::command {

// An idle process that removes a folder when the command ends, even by SIGKILL. It leaves the process group, so that
// it survives a kill of that too. Start it before any thread.
class Janitor {
 public:
  explicit Janitor(const std::filesystem::path& folder);
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;
  ~Janitor();

 private:
  report::Descriptor lifeline_;
  pid_t pid_ = -1;
};

}  // namespace gpucheck::command
