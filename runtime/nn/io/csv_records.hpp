// Splits CSV text into records and fields.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpucheck::nn::detail {

inline constexpr size_t kMostColumns = 65536;

struct Record {
  size_t line;
  std::vector<std::string> fields;  // unquoted and trimmed; cut off just past kMostColumns
  bool unclosed_quote = false;
  // What was skipped since the record before.
  size_t blank_lines = 0;
  size_t separator_rows = 0;

  size_t filled() const;
};

class RecordReader {
 public:
  RecordReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  // Skips records in which every field is empty.
  std::optional<Record> next();

 private:
  std::string take_field(Record& record);

  std::string_view rest_;
  char separator_;
  size_t line_ = 1;
};

}  // namespace gpucheck::nn::detail
