// Writing about a table's rows. nn.hpp leaves these names out, since a program may have its own.
#pragma once

#include <string_view>

#include "gpucheck/nn/csv.hpp"

namespace gpucheck::nn {

// For answers that are to stand beside the file's rows: a table, and where read_csv skips rows of empty cells.
struct TableWithGaps {
  // A CSV file of one column, from one cell for each row of the table. A gap gets an empty line. Each cell is one line
  // that a terminal will not act on, and a spreadsheet will not take for a formula.
  std::string column_as_csv(const std::string& name, const std::vector<std::string>& cells) const;

  Table table;
  std::vector<size_t> gaps;  // for each, in order, the index of the table's next row
};

TableWithGaps read_csv_with_gaps(const std::string& path, CsvOptions options = {});

// For printing a name or a label: control characters, and bytes that are not UTF-8, become such text as \x1b.
std::string escape_controls(std::string_view text);

}  // namespace gpucheck::nn
