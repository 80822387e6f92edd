// Applies an encoding.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "io/cell.hpp"
#include "io/column_index.hpp"
#include "io/column_numbers.hpp"
#include "io/encoding.hpp"
#include "io/quantity.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace {

constexpr size_t kMostValues = size_t{1} << 31;

size_t width_of(const detail::Encoding& encoding) {
  size_t width = 0;
  for (const detail::ColumnCode& code : encoding.inputs) width += code.width();
  return width;
}

}  // namespace

namespace detail {

std::string label_key(const std::string& cell, char decimal_mark, const std::string& column_unit, Matching matching) {
  if (matching == Matching::latin1) {
    std::optional<double> number = cell_number(cell, decimal_mark == 0 ? '.' : decimal_mark);
    if (!number) number = cell_number(cell, decimal_mark == ',' ? '.' : ',');
    if (number) return fmt::format("{}", *number);
  } else if (const std::optional<Quantity> quantity = any_quantity(cell, decimal_mark)) {
    if (quantity->unit.empty() || quantity->unit == column_unit) return fmt::format("{}", quantity->value);
    if (quantity->kind() != UnitKind::word) return fmt::format("{}{}", quantity->value, quantity->unit);
  }
  return comparable(cell, matching);
}

std::vector<int32_t> label_indices(const ColumnCode& code, const Table::Column& column, Matching matching) {
  std::unordered_map<std::string, int32_t> index_of;
  for (size_t index = 0; index < code.labels.size(); ++index) {
    index_of.emplace(label_key(code.labels[index], '.', code.unit, matching), static_cast<int32_t>(index));
  }
  std::vector<int32_t> indices;
  indices.reserve(column.cells.size());
  for (const std::string& cell : column.cells) {
    const auto found = index_of.find(label_key(cell, column.decimal_mark, code.unit, matching));
    indices.push_back(found == index_of.end() ? -1 : found->second);
  }
  return indices;
}

Tensor encode_rows(const Encoding& encoding, const Table& table, std::span<const size_t> rows) {
  const size_t width = width_of(encoding);
  if (rows.size() * width > kMostValues) {
    throw file_error("{}: {} rows of {} inputs are past the limit of {} values.", table.path, rows.size(), width,
                     kMostValues);
  }
  std::vector<float> values(rows.size() * width);
  float* first_row = values.data();
  const ColumnIndex columns(table);
  for (const ColumnCode& code : encoding.inputs) {
    const Table::Column& column = columns.find(code.name);
    if (code.labels.empty()) {
      const std::vector<double> numbers = numbers_in_unit(table, column, code.unit);
      for (size_t i = 0; i < rows.size(); ++i) {
        const double number = numbers[rows[i]];
        if (!std::isnan(number)) first_row[i * width] = static_cast<float>((number - code.mean) / code.deviation);
      }
    } else {
      const std::vector<int32_t> indices = label_indices(code, column, encoding.matching);
      for (size_t i = 0; i < rows.size(); ++i) {
        if (indices[rows[i]] >= 0) first_row[i * width + static_cast<size_t>(indices[rows[i]])] = 1;
      }
    }
    first_row += code.width();
  }
  return Tensor::on_host({rows.size(), width}, values);
}

}  // namespace detail

size_t TableEncoder::input_count() const { return width_of(*encoding_); }
size_t TableEncoder::output_count() const { return encoding_->target.width(); }
bool TableEncoder::classifies() const { return !encoding_->target.labels.empty(); }

std::vector<std::string> TableEncoder::label_columns() const {
  std::vector<std::string> names;
  for (const detail::ColumnCode& code : encoding_->inputs) {
    if (!code.labels.empty()) names.push_back(code.name);
  }
  return names;
}

Tensor TableEncoder::encode(const Table& table) const {
  std::vector<size_t> rows(table.lines.size());
  std::iota(rows.begin(), rows.end(), 0);
  return detail::encode_rows(*encoding_, table, rows);
}

std::vector<std::string> TableEncoder::decode(const Tensor& outputs) const {
  const detail::ColumnCode& target = encoding_->target;
  if (outputs.shape().size() != 2 || outputs.shape()[1] != target.width()) {
    throw Error(fmt::format("decode: the outputs are {}, but {} needs [rows, {}].", to_string(outputs.shape()),
                            detail::in_quotes(target.name), target.width()));
  }
  const std::vector<float> values = outputs.values<float>();
  std::vector<std::string> answers;
  for (size_t at = 0; at < values.size(); at += target.width()) {
    const auto row = std::span(values).subspan(at, target.width());
    if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) {
      throw Error(
          fmt::format("decode: the output for row {} is not finite. Has training diverged?", answers.size() + 1));
    }
    answers.push_back(classifies() ? target.labels[static_cast<size_t>(std::ranges::max_element(row) - row.begin())]
                                   : fmt::format("{}", row[0] * target.deviation + target.mean));
  }
  return answers;
}

}  // namespace gpucheck::nn
