// What a TableEncoder learnt from the training rows.
#pragma once

#include "gpucheck/nn/table_encoder.hpp"
#include "io/spelling.hpp"

namespace gpucheck::nn::detail {

// Text if it has labels, and otherwise a number.
struct ColumnCode {
  std::string name;
  std::vector<std::string> labels;
  double mean = 0;
  double deviation = 1;
  std::string unit = {};  // of a column of numbers, even one whose numbers are classes

  size_t width() const { return labels.empty() ? 1 : labels.size(); }
};

struct Encoding {
  std::vector<ColumnCode> inputs;
  ColumnCode target;
  Matching matching;
};

// The same for every spelling of one label, numbers included: "1" and "1.0".
std::string label_key(const std::string& cell, char decimal_mark, const std::string& column_unit, Matching matching);

// The index of each row's label in `code`; -1 for a missing or unknown one.
std::vector<int32_t> label_indices(const ColumnCode& code, const Table::Column& column, Matching matching);

Tensor encode_rows(const Encoding& encoding, const Table& table, std::span<const size_t> rows);

}  // namespace gpucheck::nn::detail
