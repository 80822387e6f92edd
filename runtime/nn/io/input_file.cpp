#include "io/input_file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "io/text.hpp"

namespace gpucheck::nn::detail {

InputFile::InputFile(std::string path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
  if (!file_) throw file_error("{}: cannot be opened: {}.", path_, std::strerror(errno));
}

std::string InputFile::read(size_t most) {
  constexpr size_t kChunk = size_t{1} << 20;
  std::string bytes;
  while (bytes.size() < most) {
    const size_t had = bytes.size();
    const size_t wanted = std::min(kChunk, most - had);
    bytes.resize(had + wanted);
    const int got = gzread(file_.get(), bytes.data() + had, static_cast<unsigned>(wanted));
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) throw file_error("{}: cannot be read: {}.", path_, std::strerror(errno));
    if (status != Z_OK) {
      throw file_error("{}: the gzip stream is {}. Fetch the file again.", path_,
                       status == Z_BUF_ERROR ? "truncated" : "damaged");
    }
    bytes.resize(had + static_cast<size_t>(got));
    if (static_cast<size_t>(got) < wanted) break;
  }
  return bytes;
}

}  // namespace gpucheck::nn::detail
