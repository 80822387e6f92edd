// What the suites that run on every backend share.
#pragma once

#include <cstdlib>

#include "catch.hpp"
#include "gpucheck/device.hpp"

// CTest runs each suite once for each value of GPUCHECK_TEST_DEVICE, so that a missing GPU shows as a skipped test.
inline gpucheck::Device test_device() {
  const char* const name = std::getenv("GPUCHECK_TEST_DEVICE");
  return gpucheck::Device::named(name == nullptr ? "cpu" : name);
}

// The message of the gpucheck::Error that `work` throws.
template <class Work>
std::string error_of(Work work) {
  try {
    work();
  } catch (const gpucheck::Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline auto says(const std::string& text) {
  return Catch::Matchers::Predicate<std::string>(
      [text](const std::string& message) { return message.find(text) != std::string::npos; }, "says: " + text);
}
