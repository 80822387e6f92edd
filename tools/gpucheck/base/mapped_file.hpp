#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace gpucheck::report {

// A whole regular file in memory. It is empty if the file is anything else, or cannot be opened.
class MappedFile {
 public:
  enum class Access { read, read_write };

  explicit MappedFile(const std::string& path, Access access = Access::read);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }
  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace gpucheck::report
