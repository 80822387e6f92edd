#include "gpucheck/nn/csv.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "gpucheck/error.hpp"
#include "io/cell.hpp"
#include "io/csv_layout.hpp"
#include "io/decimal_marks.hpp"
#include "io/spelling.hpp"
#include "io/text.hpp"
#include "io/text_file.hpp"

namespace gpucheck::nn {
namespace {

using detail::comparable;
using detail::file_error;
using detail::in_quotes;
using detail::Matching;
using detail::Record;

constexpr size_t kMostMiB = 1024;
constexpr size_t kMostCells = size_t{1} << 27;

void require_whole(const Record& record, const std::string& path) {
  if (record.unclosed_quote) {
    throw file_error("{}:{}: a quote opens in this row and never closes.", path, record.line);
  }
  if (record.fields.size() > detail::kMostColumns) {
    throw file_error("{}:{}: it is past the limit of {} columns.", path, record.line, detail::kMostColumns);
  }
}

void append(Table& table, Record record, size_t named, char separator) {
  require_whole(record, table.path);
  std::vector<std::string>& fields = record.fields;
  while (fields.size() > table.columns.size() && fields.back().empty()) fields.pop_back();
  if (fields.size() < named || fields.size() > table.columns.size()) {
    throw file_error(
        "{}:{}: the row that begins {} has {} fields, but the header has {}. Fields are separated "
        "by {}; put quotes round a value that holds one.",
        table.path, record.line, in_quotes(fields[0]), fields.size(), named, in_quotes({&separator, 1}));
  }
  if ((table.lines.size() + 1) * table.columns.size() > kMostCells) {
    throw file_error("{}:{}: it is past the limit of {} cells.", table.path, record.line, kMostCells);
  }
  fields.resize(table.columns.size());
  for (size_t index = 0; index < fields.size(); ++index) {
    table.columns[index].cells.push_back(detail::means_missing(fields[index]) ? "" : std::move(fields[index]));
  }
  table.lines.push_back(record.line);
}

// A row of sums would be learnt as a sample. A label that other rows have too is only a label.
void refuse_totals_row(const Table& table) {
  constexpr auto kWords = std::to_array<std::string_view>({"total", "totals", "grand total", "sum", "subtotal"});
  for (const Table::Column& column : table.columns) {
    const std::string& cell = column.cells.back();
    std::string word = comparable(cell, Matching::latin1);
    if (word.ends_with(':')) word.pop_back();
    if (std::ranges::count(kWords, word) != 0 && std::ranges::count(column.cells, cell) == 1) {
      throw file_error("{}:{}: the last row says {}, so it seems to hold totals. Delete it.", table.path,
                       table.lines.back(), in_quotes(cell));
    }
    if (!cell.empty()) return;
  }
}

// Drops the empty columns that spreadsheets leave, and the unnamed row numbers that pandas and R put first.
void settle_names(Table& table, size_t header_line) {
  std::vector<Table::Column> kept;
  std::set<std::string> seen;
  for (size_t index = 0; index < table.columns.size(); ++index) {
    Table::Column& column = table.columns[index];
    if (column.name.empty()) {
      if (index == 0 || std::ranges::all_of(column.cells, &std::string::empty)) continue;
      throw file_error("{}:{}: column {} has values but no name.", table.path, header_line, index + 1);
    }
    if (!seen.insert(comparable(column.name, Matching::latin1)).second) {
      throw file_error("{}:{}: two columns are named {}.", table.path, header_line, in_quotes(column.name));
    }
    kept.push_back(std::move(column));
  }
  table.columns = std::move(kept);
}

}  // namespace

TableWithGaps read_csv_with_gaps(const std::string& path, CsvOptions options) {
  if (options.decimal_mark != 0 && options.decimal_mark != '.' && options.decimal_mark != ',') {
    throw Error(fmt::format("the decimal mark is {}, but it must be a point or a comma.",
                            in_quotes({&options.decimal_mark, 1})));
  }
  const std::string text = detail::read_text_file(path, kMostMiB);
  const char separator = options.separator != 0 ? options.separator : detail::find_separator(text);
  detail::RecordReader reader(text, separator);
  const Record header = detail::take_header(reader, path);
  require_whole(header, path);

  Table table{path, {}, {}};
  size_t named = 0;
  for (const std::string& name : header.fields) {
    table.columns.push_back({name, {}, options.decimal_mark});
    if (!name.empty()) named = table.columns.size();
  }
  std::vector<size_t> gaps;
  while (std::optional<Record> record = reader.next()) {
    // With only one column, a row of empty cells has no separator to show for it.
    const size_t empty_rows = record->separator_rows + (table.columns.size() == 1 ? record->blank_lines : 0);
    if (gaps.size() + empty_rows > kMostCells) {
      throw file_error("{}:{}: it is past the limit of {} cells.", path, record->line, kMostCells);
    }
    gaps.insert(gaps.end(), empty_rows, table.lines.size());
    append(table, std::move(*record), named, separator);
  }
  if (table.lines.empty()) throw file_error("{}:{}: no rows follow the column names.", path, header.line);
  refuse_totals_row(table);
  settle_names(table, header.line);
  if (options.decimal_mark == 0) detail::settle_decimal_marks(table, separator);
  return {std::move(table), std::move(gaps)};
}

Table read_csv(const std::string& path, CsvOptions options) { return read_csv_with_gaps(path, options).table; }

}  // namespace gpucheck::nn
