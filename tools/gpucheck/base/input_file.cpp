#include "base/input_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/descriptor.hpp"

namespace gpucheck::report {

InputError::InputError(std::string_view file, size_t line, std::string_view reason)
    : std::runtime_error(fmt::format("{}:{}: {}", file, line, reason)) {}

std::string read_input(const std::string& path, std::string_view what) {
  const auto refusal = [&](std::string_view why) {
    return InputError(fmt::format("cannot read the {} '{}': {}", what, path, why));
  };
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw refusal(std::strerror(errno));

  const auto file_bytes = static_cast<size_t>(status.st_size);
  if (file_bytes / static_cast<size_t>(getpagesize()) > static_cast<size_t>(sysconf(_SC_PHYS_PAGES))) {
    throw refusal("it is larger than this machine's memory");
  }
  std::string bytes;
  std::array<char, size_t{64} << 10> chunk{};
  while (bytes.size() <= std::max(file_bytes, kMaxStreamMib << 20)) {
    const ssize_t size = read(file.get(), chunk.data(), chunk.size());
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) throw refusal(std::strerror(errno));
    const std::string_view more(chunk.data(), static_cast<size_t>(size));
    bytes += more;
    if (more.empty() || more.find('\0') != std::string_view::npos) return bytes;
  }
  throw refusal(fmt::format("it is larger than the limit of {} MiB for a pipe; save it as a file", kMaxStreamMib));
}

std::string_view plain_text(std::string_view bytes, std::string_view file) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    throw InputError(file, 1, "the file is UTF-16; save it as UTF-8");
  }
  if (const size_t zero = bytes.find('\0'); zero != std::string_view::npos) {
    const auto line = static_cast<size_t>(1 + std::ranges::count(bytes.substr(0, zero), '\n'));
    throw InputError(file, line, "there is a zero byte, so this is not UTF-8 text");
  }
  return bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

}  // namespace gpucheck::report
