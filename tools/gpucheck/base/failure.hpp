#pragma once

#include <stdexcept>
#include <string>

#include "protocol/options.hpp"

namespace gpucheck::command {

// With kOwnFailureStatus, the statuses that env and timeout use.
inline constexpr int kCannotExecute = 126;
inline constexpr int kNotFound = 127;

// Ends the command with one line and an exit status.
struct Failure : std::runtime_error {
  explicit Failure(const std::string& message, int exit_status = kOwnFailureStatus)
      : std::runtime_error(message), status(exit_status) {}

  int status;
};

}  // namespace gpucheck::command
