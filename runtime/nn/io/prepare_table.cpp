// Splits a table, and learns an encoding from its training rows.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/random.hpp"
#include "io/cell.hpp"
#include "io/encoding.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace {

using detail::ColumnCode;
using detail::in_quotes;
using Rows = std::span<const size_t>;

constexpr size_t kMostLabels = 1000;
constexpr size_t kMostNumberedClasses = 20;

// Half is enough, so that a typing slip in a column of numbers is an error and does not turn it into text.
bool is_numeric(const Table::Column& column) {
  const auto filled = std::ranges::count_if(column.cells, [](const std::string& cell) { return !cell.empty(); });
  return 2 * std::ranges::count_if(column.cells, detail::looks_numeric) >= filled;
}

ColumnCode fit_number(const Table& table, const Table::Column& column, Rows rows) {
  const std::vector<double> numbers = table.numbers(column);
  double count = 0;
  double mean = 0;
  double squares = 0;
  for (const size_t row : rows) {
    if (std::isnan(numbers[row])) continue;
    const double gap = numbers[row] - mean;
    mean += gap / ++count;
    squares += gap * (numbers[row] - mean);
  }
  return {column.name, {}, mean, squares > 0 ? std::sqrt(squares / count) : 1};
}

ColumnCode fit_labels(const Table& table, const Table::Column& column, Rows rows) {
  std::map<std::string, std::string> spellings;
  for (const size_t row : rows) {
    const std::string& cell = column.cells[row];
    if (cell.empty()) continue;
    const std::string key = detail::label_key(cell, column.decimal_mark);
    spellings.emplace(key, detail::looks_numeric(cell) ? key : cell);
    if (spellings.size() <= kMostLabels) continue;
    throw Error(fmt::format("{}: column {} has more than {} different labels. If it holds names or notes, ignore it.",
                            table.path, in_quotes(column.name), kMostLabels));
  }
  ColumnCode code{column.name, {}};
  for (const auto& [key, spelling] : spellings) code.labels.push_back(spelling);
  return code;
}

bool holds_classes(const Table& table, const Table::Column& target, TableOptions::Task task) {
  if (task != TableOptions::Task::automatic) return task == TableOptions::Task::classify;
  if (!is_numeric(target)) return true;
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
    if (has_values && !unused.contains(&column)) used.emplace(detail::comparable(column.name), &column);
  }
  if (used.empty()) throw Error(fmt::format("{}: no column with values is left to predict from.", table.path));
  std::vector<ColumnCode> codes;
  codes.reserve(used.size());
  for (const auto& [key, column] : used) {
    codes.push_back(is_numeric(*column) ? fit_number(table, *column, rows) : fit_labels(table, *column, rows));
  }
  return codes;
}

Tensor encode_targets(const ColumnCode& code, const Table& table, Rows rows) {
  const Table::Column& column = table.column(code.name);
  if (code.labels.empty()) {
    const std::vector<double> numbers = table.numbers(column);
    std::vector<float> scaled;
    for (const size_t row : rows) scaled.push_back(static_cast<float>((numbers[row] - code.mean) / code.deviation));
    return Tensor::on_host({rows.size(), 1}, scaled);
  }
  const std::vector<int32_t> indices = detail::label_indices(code, column);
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
  if (labelled.empty()) throw Error(fmt::format("{}: column {} has no values.", table.path, in_quotes(target.name)));

  std::vector<size_t> order(labelled.size());
  const uint64_t key = detail::key_for(options.seed, detail::Purpose::splitting);
  for (size_t i = 0; i < order.size(); ++i) order[i] = labelled[detail::shuffled(i, order.size(), key)];
  const auto held_out = static_cast<size_t>(options.validation_share * static_cast<double>(order.size()));
  const Rows validation = Rows(order).first(held_out);
  const Rows training = Rows(order).subspan(held_out);

  // Classes come from every row, since a rare one may fall wholly in the validation rows.
  auto encoding = std::make_shared<detail::Encoding>();
  encoding->target = holds_classes(table, target, options.task) ? fit_labels(table, target, labelled)
                                                                : fit_number(table, target, training);
  if (encoding->target.labels.size() == 1) {
    throw Error(fmt::format("{}: column {} is always {}, so there is nothing to learn.", table.path,
                            in_quotes(target.name), in_quotes(encoding->target.labels[0])));
  }
  encoding->inputs = fit_inputs(table, options, training);

  const auto dataset = [&](Rows rows) {
    return Dataset(detail::encode_rows(*encoding, table, rows), encode_targets(encoding->target, table, rows),
                   table.path);
  };
  return {TableEncoder(encoding), dataset(training), held_out == 0 ? std::nullopt : std::optional(dataset(validation)),
          target.cells.size() - labelled.size()};
}

}  // namespace gpucheck::nn
