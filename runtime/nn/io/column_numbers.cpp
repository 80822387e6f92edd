#include "io/column_numbers.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "io/quantity.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace detail {
namespace {

// A unit may be left off, except that a bare 0.12 beside 12% may be either a share or a percentage.
bool fits_unit(const Quantity& quantity, const std::string& unit) {
  if (quantity.unit.empty()) return kind_of_unit(unit) != UnitKind::percent || quantity.value == 0;
  return quantity.unit == unit;
}

std::string unit_in_words(const std::string& unit) { return unit.empty() ? "no unit" : "the unit " + in_quotes(unit); }

}  // namespace

bool holds_numbers(const Table::Column& column) {
  size_t filled = 0;
  size_t numbers = 0;
  size_t with_word = 0;
  std::set<std::string> words;
  for (const std::string& cell : column.cells) {
    if (cell.empty()) continue;
    ++filled;
    const std::optional<Quantity> quantity = any_quantity(cell, column.decimal_mark);
    if (!quantity) continue;
    const bool has_word = quantity->kind() == UnitKind::word;
    ++(has_word ? with_word : numbers);
    if (has_word) words.insert(quantity->unit);
  }
  // Half is enough, so that a typing slip is an error and does not turn the column into text. A word is a unit only if
  // the whole column bears that out, since "1 bed" beside "studio" is a label.
  return 2 * numbers >= filled || (words.size() == 1 && numbers + with_word == filled);
}

std::string unit_of(const Table::Column& column) {
  std::map<std::string, size_t> counts;
  std::string commonest;
  for (const std::string& cell : column.cells) {
    const std::optional<Quantity> quantity = any_quantity(cell, column.decimal_mark);
    // Zero is written bare in any unit.
    if (!quantity || (quantity->unit.empty() && quantity->value == 0)) continue;
    const size_t count = ++counts[quantity->unit];
    if (count > counts[commonest]) commonest = quantity->unit;
  }
  return commonest;
}

std::vector<double> numbers_in_unit(const Table& table, const Table::Column& column, std::string unit) {
  std::vector<double> values(column.cells.size(), std::numeric_limits<double>::quiet_NaN());
  for (size_t row = 0; row < values.size(); ++row) {
    const std::string& cell = column.cells[row];
    if (cell.empty()) continue;
    const auto refuse = [&](const std::string& reason) {
      throw file_error("{}:{}: {} in column {} {}", table.path, table.lines[row], in_quotes(cell),
                       in_quotes(column.name), reason);
    };
    const std::optional<Quantity> read = cell_quantity(cell, column.decimal_mark == 0 ? '.' : column.decimal_mark);
    if (!read && any_quantity(cell)) refuse("has a different decimal mark from the others.");
    if (!read || std::abs(read->value) > std::numeric_limits<float>::max()) {
      refuse("is not a finite number, though the column holds numbers. Mend it, leave it empty, or delete the row.");
    }
    if (std::isnan(read->value)) continue;  // such as printf's "-nan"
    if (unit.empty() && read->kind() == UnitKind::currency) unit = read->unit;
    if (!fits_unit(*read, unit)) {
      refuse(fmt::format("has {}, but the column's numbers have {}. Write them all in the same way.",
                         unit_in_words(read->unit), unit_in_words(unit)));
    }
    if (column.decimal_mark == 0) {
      const std::optional<Quantity> other = cell_quantity(cell, ',');
      if (other && other->value != read->value) {
        refuse(fmt::format("may be {} or {}. Say which decimal mark the file uses.", read->value, other->value));
      }
    }
    values[row] = read->value;
  }
  return values;
}

}  // namespace detail

std::vector<double> Table::numbers(const Column& column) const {
  return detail::numbers_in_unit(*this, column, detail::unit_of(column));
}

}  // namespace gpucheck::nn
