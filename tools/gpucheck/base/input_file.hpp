// Files that users hand to the command.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

namespace gpucheck::report {

struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;

  // As a compiler would put it: `file:line: reason`.
  InputError(std::string_view file, size_t line, std::string_view reason);
};

// A pipe may never end. A file has no limit but the machine's memory, so that whatever gpucheck wrote can be read.
inline constexpr size_t kMaxStreamMib = 256;

// The contents of a file or a pipe, which may stop soon after a zero byte, since plain_text refuses those. `what` names
// its kind for errors, as in "report". Throws InputError.
std::string read_input(const std::string& path, std::string_view what);

// The text without a byte order mark. Throws InputError if it is UTF-16 or binary.
std::string_view plain_text(std::string_view bytes, std::string_view file);

}  // namespace gpucheck::report
