#pragma once

#include <filesystem>

namespace gpucheck::command {

// A new temporary folder that only this user can enter. It is removed with its contents.
class PrivateFolder {
 public:
  PrivateFolder();  // throws Failure
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace gpucheck::command
