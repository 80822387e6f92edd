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

// The contents of a file or a pipe. `what` names its kind for errors, as in "report". Throws InputError.
std::string read_input(const std::string& path, std::string_view what, size_t max_mib);

// The text without a byte order mark. Throws InputError if it is UTF-16 or binary.
std::string_view plain_text(std::string_view bytes, std::string_view file);

}  // namespace gpucheck::report
