#include "io/csv_layout.hpp"

#include <algorithm>
#include <map>

#include "io/cell.hpp"
#include "io/quantity.hpp"
#include "io/text.hpp"

namespace gpucheck::nn::detail {
namespace {

constexpr size_t kSampledRecords = 200;
constexpr size_t kSampledBytes = size_t{4} << 20;

std::vector<Record> first_records(RecordReader reader) {
  std::vector<Record> records;
  while (records.size() < kSampledRecords) {
    std::optional<Record> record = reader.next();
    if (!record) break;
    records.push_back(std::move(*record));
  }
  return records;
}

struct Agreement {
  size_t fields = 1;
  size_t records = 0;
};

// The commonest number of fields above 1; the larger of equally common ones.
Agreement usual_width(const std::vector<Record>& records) {
  std::map<size_t, size_t> counts;
  for (const Record& record : records) ++counts[record.fields.size()];
  Agreement best;
  for (const auto& [fields, count] : counts) {
    if (fields > 1 && count >= best.records) best = {fields, count};
  }
  return best;
}

bool is_separator_hint(std::string_view text) { return text.starts_with("sep=") && text.size() > 5 && text[5] == '\n'; }

size_t numbers_in(const Record& record) {
  return static_cast<size_t>(std::ranges::count_if(record.fields, looks_numeric));
}

// A lone name over lines such as 1,5.
bool is_one_column_of_decimal_commas(std::string_view text) {
  const std::vector<Record> lines = first_records({text, ';'});
  const auto is_number = [](const Record& line) {
    return line.fields.size() == 1 && cell_quantity(line.fields[0], ',');
  };
  return text.find(',') != std::string_view::npos && lines.size() > 1 &&
         lines[0].fields[0].find(',') == std::string::npos && std::all_of(lines.begin() + 1, lines.end(), is_number);
}

}  // namespace

char find_separator(std::string_view text) {
  if (is_separator_hint(text)) return text[4];
  text = text.substr(0, kSampledBytes);
  if (is_one_column_of_decimal_commas(text)) return ';';
  char best = ',';
  size_t most = 0;
  // The comma comes last, so that it loses a tie: it may be a decimal mark.
  for (const char separator : {'\t', ';', '|', ','}) {
    const size_t agreeing = usual_width(first_records({text, separator})).records;
    if (agreeing <= most) continue;
    best = separator;
    most = agreeing;
  }
  return best;
}

Record take_header(RecordReader& reader, const std::string& path) {
  const std::vector<Record> records = first_records(reader);
  if (records.empty()) throw file_error("{}: it is empty.", path);
  const size_t width = usual_width(records).fields;
  size_t fullest = 0;
  for (const Record& record : records) fullest = std::max(fullest, record.fields.size() == width ? record.filled() : 0);

  // Titles and group names fill fewer cells than the names do. A column of row numbers often has no name.
  const auto names_every_column = [&](const Record& record) {
    return record.filled() + (record.fields[0].empty() ? 1 : 0) >= fullest && record.fields[0] != "sep=";
  };
  auto header = std::ranges::find_if(records, names_every_column);
  if (header == records.end()) header = records.begin();
  if (header != records.begin() && numbers_in(*header) != 0 && 2 * std::prev(header)->filled() > fullest) --header;
  if (numbers_in(*header) == header->filled()) {
    throw file_error("{}:{}: the table begins with numbers. Add a first row that names the columns.", path,
                     header->line);
  }
  for (auto skipped = records.begin(); skipped <= header; ++skipped) reader.next();
  return *header;
}

}  // namespace gpucheck::nn::detail
