// What the runtime throws, and the place in the caller's source that it blames.
#pragma once

#include <stdexcept>
#include <string>

namespace gpucheck {

// As a default argument, `Location::here()` is the line of the call. (clang 14 lacks std::source_location.)
struct Location {
  const char* file;
  int line;

  static constexpr Location here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  // Reads as "train.cpp:31: message".
  Error(const std::string& message, Location where);
};

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace gpucheck
