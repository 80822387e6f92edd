#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <string>

#include "catch.hpp"

namespace command_tests {

inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

inline bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

// The line of one of this folder's sources that ends in "<- mark".
inline uint32_t marked_line(const std::string& source, const std::string& mark) {
  const std::string text = read_file(PROJECT_DIR "/tests/command/" + source);
  const size_t position = text.find("<- " + mark + '\n');
  REQUIRE(position != std::string::npos);
  return 1 + static_cast<uint32_t>(std::count(text.data(), text.data() + position, '\n'));
}

// A copy with a few bytes changed, and sometimes cut short.
inline std::string damaged(std::string bytes, std::mt19937& random) {
  for (auto changes = 1 + random() % 4; changes > 0; --changes) {
    bytes[random() % bytes.size()] = static_cast<char>(random());
  }
  if (random() % 4 == 0) bytes.resize(random() % bytes.size());
  return bytes;
}

}  // namespace command_tests
