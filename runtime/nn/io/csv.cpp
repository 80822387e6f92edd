#include "gpucheck/nn/csv.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>

#include "gpucheck/error.hpp"
#include "io/cell.hpp"
#include "io/csv_layout.hpp"
#include "io/text.hpp"
#include "io/text_file.hpp"

namespace gpucheck::nn {
namespace {

using detail::cell_number;
using detail::comparable;
using detail::in_quotes;
using detail::Record;

constexpr size_t kMostMiB = 1024;
constexpr size_t kMostCells = size_t{1} << 27;

void require_whole(const Record& record, const std::string& path) {
  if (record.unclosed_quote) {
    throw Error(fmt::format("{}:{}: a quote opens in this row and never closes.", path, record.line));
  }
  if (record.fields.size() > detail::kMostColumns) {
    throw Error(fmt::format("{}:{}: it is past the limit of {} columns.", path, record.line, detail::kMostColumns));
  }
}

void append(Table& table, Record record, size_t named, char separator) {
  require_whole(record, table.path);
  std::vector<std::string>& fields = record.fields;
  while (fields.size() > table.columns.size() && fields.back().empty()) fields.pop_back();
  if (fields.size() < named || fields.size() > table.columns.size()) {
    throw Error(
        fmt::format("{}:{}: the row that begins {} has {} fields, but the header has {}. Fields are separated "
                    "by {}; put quotes round a value that holds one.",
                    table.path, record.line, in_quotes(fields[0]), fields.size(), named, in_quotes({&separator, 1})));
  }
  if ((table.lines.size() + 1) * table.columns.size() > kMostCells) {
    throw Error(fmt::format("{}:{}: it is past the limit of {} cells.", table.path, record.line, kMostCells));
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
    std::string word = comparable(cell);
    if (word.ends_with(':')) word.pop_back();
    if (std::ranges::count(kWords, word) != 0 && std::ranges::count(column.cells, cell) == 1) {
      throw Error(fmt::format("{}:{}: the last row says {}, so it seems to hold totals. Delete it.", table.path,
                              table.lines.back(), in_quotes(cell)));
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
      throw Error(fmt::format("{}:{}: column {} has values but no name.", table.path, header_line, index + 1));
    }
    if (!seen.insert(comparable(column.name)).second) {
      throw Error(fmt::format("{}:{}: two columns are named {}.", table.path, header_line, in_quotes(column.name)));
    }
    kept.push_back(std::move(column));
  }
  table.columns = std::move(kept);
}

// How many cells can be read with only one of the two marks.
struct MarkVotes {
  size_t point = 0;
  size_t comma = 0;
};

MarkVotes votes_in(const Table::Column& column) {
  MarkVotes votes;
  for (const std::string& cell : column.cells) {
    const bool with_point = cell_number(cell, '.').has_value();
    if (with_point != cell_number(cell, ',').has_value()) ++(with_point ? votes.point : votes.comma);
  }
  return votes;
}

// A column's own cells decide, then the rest of the file. Only "1,234" and "1.234" can be left open.
void settle_decimal_marks(Table& table, char separator) {
  MarkVotes file;
  for (Table::Column& column : table.columns) {
    const MarkVotes own = votes_in(column);
    column.decimal_mark = own.comma > own.point ? ',' : own.point > 0 ? '.' : '\0';
    file = {file.point + own.point, file.comma + own.comma};
  }
  for (Table::Column& column : table.columns) {
    if (column.decimal_mark != 0) continue;
    const auto has_comma = [](const std::string& cell) { return cell.find(',') != std::string::npos; };
    if ((file.point == 0) != (file.comma == 0)) {
      column.decimal_mark = file.comma == 0 ? '.' : ',';
    } else if (separator == ',' && std::ranges::none_of(column.cells, has_comma)) {
      column.decimal_mark = '.';
    }
  }
}

}  // namespace

Table read_csv(const std::string& path, CsvOptions options) {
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
  while (std::optional<Record> record = reader.next()) append(table, std::move(*record), named, separator);
  if (table.lines.empty()) throw Error(fmt::format("{}:{}: no rows follow the column names.", path, header.line));
  refuse_totals_row(table);
  settle_names(table, header.line);
  if (options.decimal_mark == 0) settle_decimal_marks(table, separator);
  return table;
}

const Table::Column& Table::column(const std::string& name) const {
  constexpr size_t kMostListed = 30;
  const std::string wanted = comparable(name);
  for (const Column& column : columns) {
    if (comparable(column.name) == wanted) return column;
  }
  std::string names;
  for (size_t index = 0; index < std::min(columns.size(), kMostListed); ++index) {
    names += (index == 0 ? "" : ", ") + in_quotes(columns[index].name);
  }
  throw Error(fmt::format("{}: there is no column {}. The columns are {}{}.", path, in_quotes(name), names,
                          columns.size() > kMostListed ? " and more" : ""));
}

std::vector<double> Table::numbers(const Column& column) const {
  std::vector<double> values(column.cells.size(), std::numeric_limits<double>::quiet_NaN());
  for (size_t row = 0; row < values.size(); ++row) {
    const std::string& cell = column.cells[row];
    if (cell.empty()) continue;
    const auto refuse = [&](const std::string& reason) {
      throw Error(
          fmt::format("{}:{}: {} in column {} {}", path, lines[row], in_quotes(cell), in_quotes(column.name), reason));
    };
    const std::optional<double> value = cell_number(cell, column.decimal_mark == 0 ? '.' : column.decimal_mark);
    if (!value && detail::looks_numeric(cell)) refuse("has a different decimal mark from the others.");
    if (!value || std::abs(*value) > std::numeric_limits<float>::max()) {
      refuse("is not a finite number, though the column holds numbers. Mend it, leave it empty, or delete the row.");
    }
    const std::optional<double> other = column.decimal_mark == 0 ? cell_number(cell, ',') : value;
    if (other != value) refuse(fmt::format("may be {} or {}. Say which decimal mark the file uses.", *value, *other));
    values[row] = *value;
  }
  return values;
}

}  // namespace gpucheck::nn
