// Reads a table with named columns from a CSV file, as spreadsheets and people save them.
#pragma once

#include <string>
#include <vector>

namespace gpucheck::nn {

// 0 means: work it out from the file, and fail if the file leaves it open.
struct CsvOptions {
  char separator = 0;
  char decimal_mark = 0;
};

struct Table {
  struct Column {
    std::string name;
    std::vector<std::string> cells;  // UTF-8, trimmed; empty where the value is missing
    char decimal_mark = '.';         // 0 if the file leaves it open
  };

  // Ignores letter case. Throws, and lists the columns, if there is none of that name.
  const Column& column(const std::string& name) const;
  // NaN where the value is missing. Throws, naming the line, at a cell that is not clearly a finite number, or
  // whose unit is not the column's. $5 and 5% are both 5.
  std::vector<double> numbers(const Column& column) const;

  std::string path;
  std::vector<Column> columns;
  std::vector<size_t> lines;  // where each row begins in the file
};

Table read_csv(const std::string& path, CsvOptions options = {});

}  // namespace gpucheck::nn
