#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/report.hpp"

struct backtrace_state;

namespace gpucheck::report {

// The symbols and debug information of one ELF file, which are read at the first look-up.
class HostSymbols {
 public:
  explicit HostSymbols(std::string path);
  HostSymbols(const HostSymbols&) = delete;
  HostSymbols& operator=(const HostSymbols&) = delete;

  // The frames at an ELF virtual address, innermost first. There is always one, if only with module and offset.
  const Stack& frames_at(uint64_t address);

 private:
  Stack look_up(uint64_t address) const;

  std::string path_;                  // libbacktrace keeps a pointer to it
  backtrace_state* state_ = nullptr;  // libbacktrace cannot free one
  std::map<uint64_t, Stack> cache_;
};

}  // namespace gpucheck::report
