// libFuzzer's entry point for the training core's readers, for the format that FUZZ_TARGET names.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include <gpucheck/nn.hpp>

#include "io/safetensors.hpp"

namespace {

using namespace gpucheck;

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) {
    if (write(file_, bytes.data(), bytes.size()) != static_cast<ssize_t>(bytes.size())) std::abort();
  }
  ~MemoryFile() { close(file_); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  std::string path() const { return "/proc/self/fd/" + std::to_string(file_); }

 private:
  int file_ = memfd_create("input", 0);
};

void feed(std::string_view format, std::string_view bytes) {
  const MemoryFile file(bytes);
  if (format == "csv") {
    const nn::Table table = nn::read_csv(file.path());
    const nn::TableEncoder encoder = nn::prepare_table(table, {.target = table.columns.back().name}).encoder;
    nn::TableEncoder::from_json(encoder.to_json()).encode(table);
  } else if (format == "letor") {
    nn::to_lists(nn::read_letor(file.path()), 4);
  } else if (format == "idx") {
    const MemoryFile labels({"\0\0\x08\x01\0\0\0\x01\x03", 9});
    nn::read_idx(file.path(), labels.path(), {4});
  } else if (format == "safetensors") {
    nn::detail::read_safetensors(file.path());
  } else {
    std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  const char* format = std::getenv("FUZZ_TARGET");
  feed(format != nullptr ? format : "", {reinterpret_cast<const char*>(data), size});
  return 0;
} catch (const Error&) {
  return 0;
}
