// Text that is safe to show on a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "protocol/check_table.hpp"

namespace gpucheck::report {

// Escapes control characters, text-direction overrides and invalid UTF-8 as \xNN, and cuts long text with "...".
std::string printable(std::string_view text, size_t max_characters = 4096);

// Colours text, or leaves it alone.
class Palette {
 public:
  explicit Palette(bool enabled) : enabled_(enabled) {}

  std::string strong(const std::string& text) const { return paint("1", text); }
  std::string faint(const std::string& text) const { return paint("2", text); }
  std::string good(const std::string& text) const { return paint("1;32", text); }
  std::string place(const std::string& text) const { return paint("36", text); }
  std::string severity(Severity severity, const std::string& text) const;

 private:
  std::string paint(const char* code, const std::string& text) const;

  bool enabled_;
};

// "1 launch", "2,048 launches".
std::string counted(uint64_t count, std::string_view one, std::string_view many);

// "512 bytes", "2.0 GiB".
std::string size_text(uint64_t bytes);

// "40 us", "1.2 ms", "3.10 s".
std::string duration_text(double seconds);

// With a comma between thousands.
std::string grouped(uint64_t number);

}  // namespace gpucheck::report
