// Reads JSON that may be anything, with errors that say where.
#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace gpucheck::report {

using Json = nlohmann::ordered_json;

inline constexpr size_t kMaxJsonKeys = 1024;  // in one object

struct BadJson : std::runtime_error {
  BadJson(const std::string& reason, size_t at_line, std::string at_path = "")
      : std::runtime_error(reason), line(at_line), path(std::move(at_path)) {}

  size_t line;
  std::string path;  // as in findings[2].count
};

// A value, or the absence of one, which reads as empty or zero. A value of the wrong type is rejected.
class JsonValue {
 public:
  explicit JsonValue(const Json* json) : json_(json) {}

  explicit operator bool() const { return json_ != nullptr; }
  bool is_object() const;
  JsonValue operator[](std::string_view key) const;
  JsonValue required(std::string_view key) const;
  std::vector<JsonValue> items() const;
  std::vector<std::string> keys() const;

  std::string text() const;
  std::vector<std::string> texts() const;
  bool flag() const;
  uint64_t whole() const;
  uint64_t address() const;  // a whole number, or one as hexadecimal text
  int64_t integer() const;
  int small_integer() const;
  double amount() const;  // not negative

  // Ends the reading with BadJson for this value.
  [[noreturn]] void reject(const std::string& reason) const;

 private:
  void expect(bool holds, std::string_view wanted) const;

  const Json* json_;
};

// Parses `text`, and hands `read` its root. Throws BadJson.
void read_json(std::string_view text, size_t max_depth, const std::function<void(JsonValue)>& read);

// JSON must be UTF-8 and a path need not be, so other bytes become U+FFFD. An indent of -1 gives one line.
std::string json_text(const Json& json, int indent = 2);

}  // namespace gpucheck::report
