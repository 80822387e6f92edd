// Writes text as CSV that a terminal and a spreadsheet both take for text.
#include <algorithm>
#include <cmath>

#include "gpucheck/nn/csv_output.hpp"
#include "io/spelling.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace {

bool is_formula(std::string_view text) {
  if (const std::optional<double> number = detail::parse_number(text); number && std::isfinite(*number)) return false;
  // Some spreadsheets skip spaces, and take full-width signs for ordinary ones.
  const std::string plain = detail::with_plain_forms(text, detail::Matching::latin1);
  return detail::trimmed(plain).find_first_of("=+-@") == 0;
}

std::string as_field(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  std::ranges::replace(text, '\t', ' ');
  text = escape_controls(text);
  if (is_formula(text)) text.insert(0, 1, '\'');
  // Whichever separator the reader expects, no part of the text may become a cell of its own.
  if (text.find_first_of(",;|\"") == std::string::npos) return text;
  std::string field = "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

}  // namespace

std::string TableWithGaps::column_as_csv(const std::string& name, const std::vector<std::string>& cells) const {
  if (cells.size() != table.lines.size()) {
    throw detail::file_error("column_as_csv: there are {} cells, but {} has {} rows.", cells.size(), table.path,
                             table.lines.size());
  }
  std::string text = as_field(name) + '\n';
  auto gap = gaps.begin();
  for (size_t row = 0; row < cells.size(); ++row) {
    for (; gap != gaps.end() && *gap == row; ++gap) text += '\n';
    text += as_field(cells[row]) + '\n';
  }
  return text;
}

}  // namespace gpucheck::nn
