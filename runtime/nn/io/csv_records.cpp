#include "io/csv_records.hpp"

#include <algorithm>

#include "io/text.hpp"

namespace gpucheck::nn::detail {

size_t Record::filled() const {
  return static_cast<size_t>(std::ranges::count_if(fields, [](const std::string& field) { return !field.empty(); }));
}

std::string RecordReader::take_field(Record& record) {
  while (rest_.starts_with(' ') && separator_ != ' ') rest_.remove_prefix(1);
  std::string field;
  // Each turn takes one quoted run; a doubled quote ends one run and begins the next.
  while (rest_.starts_with('"')) {
    const size_t close = rest_.find('"', 1);
    if (close == std::string_view::npos) {
      record.unclosed_quote = true;
      rest_ = {};
      return "\"";
    }
    field += rest_.substr(1, close - 1);
    rest_.remove_prefix(close + 1);
    if (rest_.starts_with('"')) field += '"';
  }
  line_ += static_cast<size_t>(std::ranges::count(field, '\n'));
  size_t length = 0;
  while (length < rest_.size() && rest_[length] != separator_ && rest_[length] != '\n') ++length;
  field += rest_.substr(0, length);
  rest_.remove_prefix(length);
  return std::string(trimmed(field));
}

std::optional<Record> RecordReader::next() {
  size_t blank_lines = 0;
  size_t separator_rows = 0;
  while (!rest_.empty()) {
    Record record{line_, {}, false, blank_lines, separator_rows};
    for (bool more = true; more;) {
      std::string field = take_field(record);
      if (record.fields.size() <= kMostColumns) record.fields.push_back(std::move(field));
      more = rest_.starts_with(separator_);
      if (!rest_.empty()) rest_.remove_prefix(1);
    }
    ++line_;
    if (record.filled() != 0) return record;
    ++(record.fields.size() == 1 ? blank_lines : separator_rows);
  }
  return std::nullopt;
}

}  // namespace gpucheck::nn::detail
