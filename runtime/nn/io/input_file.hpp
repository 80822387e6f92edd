// Reads a file from start to end, unpacking it if it is gzip.
#pragma once

#include <memory>
#include <string>

struct gzFile_s;

namespace gpucheck::nn::detail {

class InputFile {
 public:
  explicit InputFile(std::string path);

  // Fewer bytes only at the end. Memory grows with what is really there, so `most` may come from the file itself.
  std::string read(size_t most);

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace gpucheck::nn::detail
