// A file that takes the place of another in one step, once it is whole and on disk.
#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace gpucheck::nn::detail {

class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  // Removes the draft unless it was committed.
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  [[noreturn]] void fail(const char* cause) const;

  std::string path_;
  std::string draft_;
  int descriptor_ = -1;
};

}  // namespace gpucheck::nn::detail
