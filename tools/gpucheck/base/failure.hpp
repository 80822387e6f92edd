#pragma once

#include <stdexcept>
#include <string>

namespace gpucheck::command {

// The statuses that env and timeout use.
inline constexpr int kOwnFailure = 125;
inline constexpr int kCannotExecute = 126;
inline constexpr int kNotFound = 127;

// Ends the command with one line and an exit status.
struct Failure : std::runtime_error {
  explicit Failure(const std::string& message, int exit_status = kOwnFailure)
      : std::runtime_error(message), status(exit_status) {}

  int status;
};

}  // namespace gpucheck::command
