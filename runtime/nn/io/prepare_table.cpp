// Splits a table, and learns an encoding from its training rows.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/random.hpp"
#include "io/column_numbers.hpp"
#include "io/encoding.hpp"
#include "io/quantity.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace {

using detail::ColumnCode;
using detail::file_error;
using detail::holds_numbers;
using detail::in_quotes;
using Rows = std::span<const size_t>;

constexpr auto kNewestMatching = detail::Matching::unicode;
constexpr size_t kMostLabels = 1000;
constexpr size_t kMostNumberedClasses = 20;

ColumnCode fit_number(const Table& table, const Table::Column& column, Rows rows) {
  const std::string unit = detail::unit_of(column);
  const std::vector<double> numbers = detail::numbers_in_unit(table, column, unit);
  double count = 0;
  double mean = 0;
  double squares = 0;
  for (const size_t row : rows) {
    if (std::isnan(numbers[row])) continue;
    const double gap = numbers[row] - mean;
    mean += gap / ++count;
    squares += gap * (numbers[row] - mean);
  }
  return {column.name, {}, mean, squares > 0 ? std::sqrt(squares / count) : 1, unit};
}

// A saved label is read back with a decimal point, so a number keeps its own spelling only if that reads the same.
std::string spelling_of(const std::string& cell, const std::string& key, const std::string& column_unit) {
  const std::optional<detail::Quantity> quantity = detail::any_quantity(cell);
  if (quantity && quantity->unit.empty()) return key;
  return detail::label_key(cell, '.', column_unit, kNewestMatching) == key ? cell : key;
}

ColumnCode fit_labels(const Table& table, const Table::Column& column, Rows rows) {
  ColumnCode code{column.name, {}};
  if (holds_numbers(column)) code.unit = detail::unit_of(column);
  std::map<std::string, std::string> spellings;
  for (const size_t row : rows) {
    const std::string& cell = column.cells[row];
    if (cell.empty()) continue;
    const std::string key = detail::label_key(cell, column.decimal_mark, code.unit, kNewestMatching);
    if (!spellings.contains(key)) spellings.emplace(key, spelling_of(cell, key, code.unit));
    if (spellings.size() <= kMostLabels) continue;
    throw file_error("{}: column {} has more than {} different labels. If it holds names or notes, ignore it.",
                     table.path, in_quotes(column.name), kMostLabels);
  }
  for (const auto& [key, spelling] : spellings) code.labels.push_back(spelling);
  return code;
}

bool holds_classes(const Table& table, const Table::Column& target, TableOptions::Task task) {
  if (task != TableOptions::Task::automatic) return task == TableOptions::Task::classify;
  if (!holds_numbers(target)) return true;
  std::set<double> seen;
  for (const double number : table.numbers(target)) {
    if (std::isnan(number)) continue;
    seen.insert(number);
    if (number != std::floor(number) || seen.size() > kMostNumberedClasses) return false;
  }
  return true;
}

std::vector<ColumnCode> fit_inputs(const Table& table, const TableOptions& options, Rows rows) {
  std::set<const Table::Column*> unused{&table.column(options.target)};
  for (const std::string& name : options.ignore) unused.insert(&table.column(name));
  // By name, so that the order of the file's columns makes no difference.
  std::map<std::string, const Table::Column*> used;
  for (const Table::Column& column : table.columns) {
    const bool has_values = std::ranges::any_of(rows, [&](size_t row) { return !column.cells[row].empty(); });
    if (has_values && !unused.contains(&column))
      used.emplace(detail::comparable(column.name, detail::Matching::latin1), &column);
  }
  if (used.empty()) throw file_error("{}: no column with values is left to predict from.", table.path);
  std::vector<ColumnCode> codes;
  codes.reserve(used.size());
  for (const auto& [key, column] : used) {
    codes.push_back(holds_numbers(*column) ? fit_number(table, *column, rows) : fit_labels(table, *column, rows));
  }
  return codes;
}

Tensor encode_targets(const ColumnCode& code, const Table& table, Rows rows) {
  const Table::Column& column = table.column(code.name);
  if (code.labels.empty()) {
    const std::vector<double> numbers = detail::numbers_in_unit(table, column, code.unit);
    std::vector<float> scaled;
    for (const size_t row : rows) scaled.push_back(static_cast<float>((numbers[row] - code.mean) / code.deviation));
    return Tensor::on_host({rows.size(), 1}, scaled);
  }
  const std::vector<int32_t> indices = detail::label_indices(code, column, kNewestMatching);
  std::vector<int32_t> labels;
  for (const size_t row : rows) labels.push_back(indices[row]);
  return Tensor::on_host({rows.size()}, labels);
}

}  // namespace

TableData prepare_table(const Table& table, const TableOptions& options) {
  if (!(options.validation_share >= 0 && options.validation_share < 1)) {
    throw Error(
        fmt::format("the validation share is {}, but it must be at least 0 and below 1.", options.validation_share));
  }
  const Table::Column& target = table.column(options.target);
  std::vector<size_t> labelled;
  for (size_t row = 0; row < target.cells.size(); ++row) {
    if (!target.cells[row].empty()) labelled.push_back(row);
  }
  if (labelled.empty()) throw file_error("{}: column {} has no values.", table.path, in_quotes(target.name));

  std::vector<size_t> order(labelled.size());
  const uint64_t key = detail::key_for(options.seed, detail::Purpose::splitting);
  for (size_t i = 0; i < order.size(); ++i) order[i] = labelled[detail::shuffled(i, order.size(), key)];
  const auto held_out = static_cast<size_t>(options.validation_share * static_cast<double>(order.size()));
  const Rows validation = Rows(order).first(held_out);
  const Rows training = Rows(order).subspan(held_out);

  // Classes come from every row, since a rare one may fall wholly in the validation rows.
  auto encoding = std::make_shared<detail::Encoding>();
  encoding->matching = kNewestMatching;
  encoding->target = holds_classes(table, target, options.task) ? fit_labels(table, target, labelled)
                                                                : fit_number(table, target, training);
  if (encoding->target.labels.size() == 1) {
    throw file_error("{}: column {} is always {}, so there is nothing to learn.", table.path, in_quotes(target.name),
                     in_quotes(encoding->target.labels[0]));
  }
  encoding->inputs = fit_inputs(table, options, training);

  const auto dataset = [&](Rows rows) {
    return Dataset(detail::encode_rows(*encoding, table, rows), encode_targets(encoding->target, table, rows),
                   escape_controls(table.path));
  };
  return {TableEncoder(encoding), dataset(training), held_out == 0 ? std::nullopt : std::optional(dataset(validation)),
          target.cells.size() - labelled.size()};
}

}  // namespace gpucheck::nn
